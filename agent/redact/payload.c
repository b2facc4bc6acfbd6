#include "redact/payload.h"
#include "base/array.h"
#include "base/cursor.h"
#include "event/scalar.h"
#include "event/value.h"

#define SID_HEAD_SIZE 12 /* Up to the first subauthority, which says what kind of account it is. */

struct visit {
    struct cleaner *cleaner;
    struct field_run run;
    const uint8_t *payload;
    uint8_t *out;
    size_t covered;
};

static void replace_bytes(struct cleaner *cleaner, uint8_t *bytes, size_t size)
{
    if (cleaner->redacts && !cleaner->secrets.is_learning)
        stand_ins_replace_bytes(&cleaner->stand_ins, bytes, size);
}

void clean_sid(struct cleaner *cleaner, uint8_t *sid, size_t size)
{
    if (size > SID_HEAD_SIZE)
        replace_bytes(cleaner, sid + SID_HEAD_SIZE, size - SID_HEAD_SIZE);
}

static void empty(struct cleaner *cleaner, uint8_t *bytes, size_t size, enum secret_kind kind)
{
    cleaner->secrets.removed[kind] += !bytes_are_all(bytes, size, 0);
    memset(bytes, 0, size);
}

static void clean_stored_text(struct visit *visit, const struct stored_part *part, uint8_t *out)
{
    struct cleaner *cleaner = visit->cleaner;
    bool is_wide = part->type == FIELD_UTF16;
    size_t size = is_wide ? utf16_size_to_nul(out, part->size) : strnlen((const char *)out, part->size);
    struct span text =
        is_wide ? cleaner_load(cleaner, FORM_UTF16_LE, out, size) : (struct span){(char *)out, (char *)out + size};
    if (!part->is_name)
        clean_field(cleaner, &visit->run, part->names, part->depth, text);
    else if (!span_is_in(text, "key value ") && !(cleaner->redacts && provider_is_platforms(visit->run.scope)))
        clean_text(cleaner, (struct field_class){KIND_UNKNOWN, SECRECY_NONE}, text);
    if (is_wide)
        cleaner_store(cleaner, FORM_UTF16_LE, out, size);
    if (size == part->size)
        return;
    /* No reader shows what follows a NUL, but it is in the file. */
    struct field_class class = cleaner_classify(cleaner, &visit->run, part->names, part->depth);
    if (class.kind == KIND_WRITTEN || class.kind == KIND_CODE || class.secrecy > SECRECY_POSSIBLE)
        memset(out + size, 0, part->size - size);
    else
        clean_unknown_bytes(cleaner, out + size, part->size - size);
}

static void clean_binary(struct visit *visit, const struct stored_part *part, uint8_t *out)
{
    struct cleaner *cleaner = visit->cleaner;
    struct field_class class = cleaner_classify(cleaner, &visit->run, part->names, part->depth);
    const struct field *field = part->field;
    bool is_bytes = part->type == FIELD_BYTES ||
                    (field && field->count.kind != EXTENT_NONE && (field->size == 1 || field->size == 2));
    if (field && field->remembered_in)
        return;
    if (class.kind == KIND_WRITTEN)
        empty(cleaner, out, part->size, SECRET_WRITTEN);
    else if (is_bytes ? class.secrecy > SECRECY_POSSIBLE
                      : class.secrecy == SECRECY_PASSWORD && part->type != FIELD_BOOL)
        empty(cleaner, out, part->size, SECRET_NAMED);
    else if (is_bytes)
        clean_unknown_bytes(cleaner, out, part->size);
    else if (class.kind == KIND_ADDRESS && part->size == 4)
        replace_bytes(cleaner, out, part->size);
}

static void clean_guid(struct visit *visit, const struct stored_part *part, uint8_t *out)
{
    struct cleaner *cleaner = visit->cleaner;
    if (cleaner_classify(cleaner, &visit->run, part->names, part->depth).secrecy > SECRECY_POSSIBLE)
        empty(cleaner, out, part->size, SECRET_NAMED);
    else if (cleaner->redacts && !provider_is_platforms(visit->run.scope))
        replace_bytes(cleaner, out, part->size);
}

static void visit_part(void *context, const struct stored_part *part)
{
    struct visit *visit = context;
    size_t offset = (size_t)(part->at - visit->payload);
    uint8_t *out = visit->out + offset;
    visit->covered = GREATER(visit->covered, offset + part->size);
    switch (part->type) {
    case FIELD_UTF8:
    case FIELD_UTF16:
        clean_stored_text(visit, part, out);
        break;
    case FIELD_GUID:
        clean_guid(visit, part, out);
        break;
    case FIELD_IPV4:
    case FIELD_IPV6:
        replace_bytes(visit->cleaner, out, part->size);
        break;
    case FIELD_SOCKADDR: /* Its family and port come first, and IPv6 has a flow label before the address. */
        if (part->size >= 8)
            replace_bytes(visit->cleaner, out + 4, load_u16(out) == 2 ? 4 : part->size - 4);
        break;
    case FIELD_SID:
    case FIELD_TOKEN_SID:
        clean_sid(visit->cleaner, out, part->size);
        break;
    default:
        clean_binary(visit, part, out);
    }
}

static void learn_names(struct cleaner *cleaner, const struct schema *schema)
{
    const char *const names[] = {schema->provider, schema->name};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        stand_ins_learn_code(&cleaner->stand_ins, (struct span){(char *)names[i], strchr(names[i], 0)});
}

void clean_payload(struct cleaner *cleaner, struct schema *schema, uint8_t *payload, size_t size, uint8_t pointer_size)
{
    if (cleaner->redacts && cleaner->secrets.is_learning)
        learn_names(cleaner, schema);
    /* The fields are found in a copy, since their names may be among what changes. */
    struct buffer *copy = &cleaner->payload;
    buffer_clear(copy);
    buffer_append(copy, payload, size);
    cleaner->failed |= copy->failed;
    if (copy->size == 0)
        return;
    struct event event = {
        .schema = schema, .payload = copy->data, .payload_size = (uint32_t)size, .pointer_size = pointer_size};
    struct visit visit = {cleaner, field_run_begin(schema->provider), copy->data, payload, 0};
    size_t measured = 0;
    /* A variant may end in a tag or a count, which is no part. */
    if (event_visit(&event, visit_part, &visit) && visit.covered < size && schema->field_count &&
        schema->fields[schema->field_count - 1].type == FIELD_VARIANT && event_measure(&event, &measured))
        visit.covered = GREATER(visit.covered, measured);
    clean_unknown_bytes(cleaner, payload + visit.covered, size - visit.covered);
}
