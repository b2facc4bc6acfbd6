#include "format/nettrace/types.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/text.h"
#include "base/unicode.h"
#include "event/value.h"
#include "format/clr/layouts.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define CODE_OBJECT 1
#define CODE_BOOL 3
#define CODE_ARRAY 19
#define TAG_OPCODE 1
#define TAG_FIELDS 2
#define SMALLEST_FIELD 6 /* A type code and an empty name. */

/* By System.TypeCode. */
static const struct field plain_fields[] = {
    [CODE_BOOL] = {.type = FIELD_BOOL, .size = 4},
    {.type = FIELD_UTF16, .length = {EXTENT_FIXED, 1}},
    {.type = FIELD_INT, .size = 1},
    {.type = FIELD_UINT, .size = 1},
    {.type = FIELD_INT, .size = 2},
    {.type = FIELD_UINT, .size = 2},
    {.type = FIELD_INT, .size = 4},
    {.type = FIELD_UINT, .size = 4},
    {.type = FIELD_INT, .size = 8},
    {.type = FIELD_UINT, .size = 8},
    {.type = FIELD_FLOAT, .size = 4},
    {.type = FIELD_FLOAT, .size = 8},
    {.type = FIELD_FLOAT, .size = 8}, /* A decimal is sent as a double. */
    {.type = FIELD_FILETIME},
    {.type = FIELD_GUID},
    {.type = FIELD_UTF16},
};

/* Both stores are made large enough at the start, since descriptions point into them. */
struct parser {
    struct cursor cur;
    struct buffer names;
    struct field *fields;
    size_t field_count, field_capacity;
};

static const char *take_name(struct parser *parser)
{
    size_t units = 0, start = parser->names.size;
    const uint8_t *text = parser->cur.at;
    while (cursor_u16(&parser->cur))
        units++;
    if (parser->cur.failed)
        return "";
    utf8_append_from_utf16(&parser->names, text, units);
    buffer_append_u8(&parser->names, 0);
    return (const char *)parser->names.data + start;
}

bool nettrace_plain_field(uint32_t code, struct field *out)
{
    if (code < CODE_BOOL || code >= COUNT_OF(plain_fields))
        return false;
    *out = plain_fields[code];
    return true;
}

/* EventSource.Write and EventCounters wrap their fields in one object with no name. */
void nettrace_use_members(const struct field *object, struct schema *description)
{
    const struct field *first = object->members;
    if (object->member_count == 1 && first->type == FIELD_STRUCT && !*first->name && first->count.kind == EXTENT_NONE)
        object = first;
    description->fields = object->members;
    description->field_count = object->member_count;
}

static bool take_members(struct parser *parser, struct field *parent, bool is_tagged, int depth);

static bool take_type(struct parser *parser, struct field *field, bool is_tagged, int depth)
{
    uint32_t code = cursor_u32(&parser->cur);
    bool is_array = is_tagged && code == CODE_ARRAY;
    if (is_array)
        code = cursor_u32(&parser->cur);
    if (code == CODE_OBJECT ? !take_members(parser, field, is_tagged, depth + 1) : !nettrace_plain_field(code, field))
        return false;
    field->count.kind = is_array ? EXTENT_PREFIX16 : EXTENT_NONE;
    return true;
}

/* A field in a tag has its size and name first; in the older list its name comes last. */
static bool take_field(struct parser *parser, struct field *field, bool is_tagged, int depth)
{
    const uint8_t *start = parser->cur.at;
    size_t size = is_tagged ? cursor_u32(&parser->cur) : 0;
    const char *name = is_tagged ? take_name(parser) : NULL;
    if (!take_type(parser, field, is_tagged, depth))
        return false;
    field->name = is_tagged ? name : take_name(parser);
    size_t used = (size_t)(parser->cur.at - start);
    return cursor_take(&parser->cur, size > used ? size - used : 0) != NULL;
}

static bool take_members(struct parser *parser, struct field *parent, bool is_tagged, int depth)
{
    uint32_t count = cursor_u32(&parser->cur);
    if (depth > SCHEMA_MAX_DEPTH || count > parser->field_capacity - parser->field_count)
        return false;
    struct field *members = parser->fields + parser->field_count;
    parser->field_count += count;
    *parent = (struct field){.type = FIELD_STRUCT, .members = members, .member_count = count};
    for (uint32_t i = 0; i < count; i++)
        if (!take_field(parser, &members[i], is_tagged, depth))
            return false;
    return !parser->cur.failed;
}

/* A layout that cannot be read leaves the type without fields, so that its events are still shown, as bytes. */
static void take_layout(struct parser *parser, struct schema *description)
{
    struct field all = {0};
    bool is_known = take_members(parser, &all, false, 1);
    struct cursor tags = parser->cur;
    while (is_known && cursor_left(&tags)) {
        uint32_t size = cursor_u32(&tags);
        uint8_t kind = cursor_u8(&tags);
        const uint8_t *content = cursor_take(&tags, size);
        parser->cur = cursor_over(content, content ? size : 0);
        if (kind == TAG_OPCODE)
            description->opcode = cursor_u8(&parser->cur);
        else if (kind == TAG_FIELDS)
            is_known = take_members(parser, &all, true, 1);
    }
    if (is_known)
        nettrace_use_members(&all, description);
}

static bool narrow_bools(struct parser *parser)
{
    bool has_bools = false;
    for (struct field *field = parser->fields; field < parser->fields + parser->field_count; field++)
        if (field->type == FIELD_BOOL) {
            field->size = 1;
            has_bools = true;
        }
    return has_bools;
}

static uint32_t size_if_fixed(const struct schema *schema)
{
    uint32_t size = 0;
    for (uint32_t i = 0; i < schema->field_count; i++) {
        if (!schema->is_flat || !schema->fields[i].flat_size)
            return 0;
        size += schema->fields[i].flat_size;
    }
    return size;
}

static void classify(struct nettrace_type *type)
{
    const struct schema *schema = type->schema;
    type->sure_size = type->alternative ? 0 : size_if_fixed(schema);
    type->is_rundown = text_same(schema->provider, CLR_RUNDOWN_PROVIDER);
    type->names_code =
        schema_is_named(schema, CLR_PROVIDER "*/Method*") || schema_is_named(schema, CLR_PROVIDER "*/*Module*");
    type->names_the_process = schema_is_named(schema, "Microsoft-DotNETCore-EventPipe/ProcessInfo") ||
                              schema_is_named(schema, NETTRACE_UNIVERSAL_PROVIDER "/ExistingProcess") ||
                              schema_is_named(schema, NETTRACE_UNIVERSAL_PROVIDER "/ProcessCreate");
    type->footprint = sizeof *type + type->description_size + schema->footprint * (type->alternative ? 3 : 2);
}

/* `parser` is given for an EventSource's description, which leaves the size of bools open and may be untrue. */
static bool make_schemas(struct parser *parser, struct schema description, struct nettrace_type *type,
                         struct error *err)
{
    char number[16];
    snprintf(number, sizeof number, "%" PRId32, description.id);
    description.is_raw = !*description.name && description.field_count == 0;
    if (!*description.name)
        description.name = number;
    if (!(type->schema = schema_create(&description, err)))
        return false;
    if (parser && narrow_bools(parser) && !(type->alternative = schema_create(&description, err)))
        return false;
    if (!description.is_raw && (parser || description.field_count == 0)) {
        description.is_raw = true;
        description.field_count = 0;
        if (!(type->undecoded = schema_create(&description, err)))
            return false;
    }
    classify(type);
    return true;
}

struct nettrace_type *nettrace_type_create(struct schema description, struct error *err)
{
    struct nettrace_type *type = calloc(1, sizeof *type);
    if (type ? make_schemas(NULL, description, type, err) : error_no_memory(err))
        return type;
    nettrace_type_free(type);
    return NULL;
}

static bool read_description(struct parser *parser, struct nettrace_type *type, struct error *err)
{
    struct schema description = {.provider = take_name(parser)};
    uint32_t event_id = cursor_u32(&parser->cur);
    description.id = (int32_t)(event_id & INT32_MAX);
    description.name = take_name(parser);
    description.keywords = cursor_u64(&parser->cur);
    description.version = (uint8_t)cursor_u32(&parser->cur);
    description.level = (uint8_t)cursor_u32(&parser->cur);
    if (parser->cur.failed)
        return error_set(err, CAUSE_DAMAGED, "the description of an event type is cut short");

    if (clr_describe(description.provider, event_id, description.version, &description))
        return make_schemas(NULL, description, type, err);
    take_layout(parser, &description);
    return make_schemas(parser, description, type, err);
}

struct nettrace_type *nettrace_type_read(const uint8_t *metadata, size_t size, struct error *err)
{
    struct parser parser = {.cur = cursor_over(metadata, size),
                            .field_capacity = LESSER(size / SMALLEST_FIELD + 1, SCHEMA_MAX_FIELDS)};
    uint32_t id = cursor_u32(&parser.cur);
    size_t description_size = cursor_left(&parser.cur);
    parser.fields = calloc(parser.field_capacity, sizeof *parser.fields);
    struct nettrace_type *type = calloc(1, sizeof *type + description_size);
    bool ok = type && parser.fields && buffer_reserve(&parser.names, 4 * size + 64);
    if (ok) {
        memcpy(type->description, parser.cur.at, description_size);
        type->id = id;
        type->description_size = description_size;
        ok = read_description(&parser, type, err);
    } else {
        error_no_memory(err);
    }
    free(parser.fields);
    buffer_free(&parser.names);
    if (!ok) {
        nettrace_type_free(type);
        return NULL;
    }
    return type;
}

void nettrace_type_free(void *type)
{
    struct nettrace_type *owner = type;
    if (!owner)
        return;
    schema_release(owner->schema);
    schema_release(owner->alternative);
    schema_release(owner->undecoded);
    free(owner);
}

static bool covers(struct schema *schema, const struct buffer *padded, size_t size)
{
    struct event event = {
        .schema = schema, .payload = padded->data, .payload_size = (uint32_t)padded->size, .pointer_size = 8};
    size_t covered = 0;
    return !padded->failed && event_measure(&event, &covered) && covered == size;
}

/* Bools take four bytes from a manifest-style source and one from a self-describing one, under the same type code.
 * The first payload that only one of the two uses up exactly settles it. */
static void settle_bools(struct nettrace_type *type, const uint8_t *payload, uint32_t size)
{
    /* Without the padding, a misread last string would end with the payload and seem to fit. */
    struct buffer padded = {0};
    buffer_append(&padded, payload, size);
    buffer_append_u16(&padded, UINT16_MAX);
    bool is_wide = covers(type->schema, &padded, size), is_narrow = covers(type->alternative, &padded, size);
    buffer_free(&padded);
    if (is_wide == is_narrow && ++type->undecided < UINT8_MAX)
        return;
    is_wide = is_wide || !is_narrow;
    schema_release(is_wide ? type->alternative : type->schema);
    type->schema = is_wide ? type->schema : type->alternative;
    type->alternative = NULL;
}

/* A NUL in a string, or a value of another size than declared, shifts all that follows, and then leaves bytes over or
 * runs out of them. Only where a single string comes last can bytes be left with nothing shifted. */
static bool fits(struct schema *schema, const uint8_t *payload, uint32_t size)
{
    struct event event = {.schema = schema, .payload = payload, .payload_size = size, .pointer_size = 8};
    size_t covered = 0;
    if (!event_measure(&event, &covered))
        return false;
    const struct field *last = schema->field_count ? &schema->fields[schema->field_count - 1] : NULL;
    return covered == size || (last && last->offset_is_known && last->type == FIELD_UTF16 && !last->length.kind);
}

struct schema *nettrace_type_choose(struct nettrace_type *type, const uint8_t *payload, uint32_t size)
{
    if (type->alternative)
        settle_bools(type, payload, size);
    return fits(type->schema, payload, size) ? type->schema : type->undecoded;
}

static void append_name(struct buffer *out, const char *name)
{
    utf16_append_from_utf8(out, name);
    buffer_append_u16(out, 0);
}

void nettrace_type_describe(struct buffer *out, uint32_t id, const char *provider, const char *name)
{
    buffer_append_u32(out, id);
    append_name(out, provider);
    buffer_append_u32(out, 1);
    append_name(out, name);
    buffer_append(out, (uint8_t[20]){0}, 20); /* Keywords, version, level and the count of fields. */
}
