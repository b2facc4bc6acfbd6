#include "lua/wire.h"
#include <stdlib.h>

/* The payload, the activity ids and the process's name follow, in that order. */
struct packed_event {
    int64_t time;
    uint64_t stack_digest;
    uint32_t pid, tid, cpu, payload_size;
    uint32_t process_size; /* With its NUL; 0 when unknown. */
    uint8_t session, pointer_size;
    bool has_activity, has_related;
};

size_t wire_begin(struct buffer *out, enum wire_type type)
{
    size_t start = out->size;
    buffer_append_u32(out, 0);
    buffer_append_u8(out, (uint8_t)type);
    return start;
}

void wire_end(struct buffer *out, size_t start)
{
    if (!out->failed)
        store_u32(out->data + start, (uint32_t)(out->size - start - WIRE_HEADER_SIZE));
}

void wire_append_text(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

enum wire_result wire_next(struct cursor *stream, struct wire_message *out)
{
    if (cursor_left(stream) < WIRE_HEADER_SIZE)
        return WIRE_INCOMPLETE;
    size_t size = load_u32(stream->at);
    if (size > WIRE_MAX_BODY)
        return WIRE_OVERSIZED;
    if (cursor_left(stream) - WIRE_HEADER_SIZE < size)
        return WIRE_INCOMPLETE;
    *out = (struct wire_message){stream->at[sizeof(uint32_t)], cursor_over(stream->at + WIRE_HEADER_SIZE, size)};
    stream->at += WIRE_HEADER_SIZE + size;
    return WIRE_MESSAGE;
}

bool wire_read(struct cursor *body, void *out, size_t size)
{
    const uint8_t *bytes = cursor_take(body, size);
    if (bytes)
        memcpy(out, bytes, size);
    return bytes != NULL;
}

static uint32_t count_fields(const struct field *fields, uint32_t count)
{
    uint32_t total = count;
    for (uint32_t i = 0; i < count; i++)
        total += count_fields(fields[i].members, fields[i].member_count);
    return total;
}

static void append_extent(struct buffer *out, struct extent extent)
{
    buffer_append_u8(out, (uint8_t)extent.kind);
    buffer_append_u32(out, extent.value);
}

/* Labels are left out: to a rule, a labelled field is a number. */
static void append_fields(struct buffer *out, const struct field *fields, uint32_t count)
{
    buffer_append_u32(out, count);
    for (uint32_t i = 0; i < count; i++) {
        const struct field *field = &fields[i];
        buffer_append_u8(out, field->name != NULL);
        wire_append_text(out, field->name ? field->name : "");
        buffer_append_u8(out, (uint8_t)field->type);
        buffer_append_u8(out, field->size);
        append_extent(out, field->length);
        append_extent(out, field->count);
        buffer_append_u8(out, (uint8_t)field->place);
        buffer_append_u32(out, field->offset);
        append_fields(out, field->members, field->member_count);
    }
}

void wire_append_schema(struct buffer *out, const struct schema *schema)
{
    wire_append_text(out, schema->provider);
    wire_append_text(out, schema->name);
    buffer_append_u32(out, (uint32_t)schema->id);
    buffer_append_u8(out, schema->has_guid);
    buffer_append(out, &schema->guid, sizeof schema->guid);
    buffer_append_u8(out, schema->version);
    buffer_append_u8(out, schema->level);
    buffer_append_u8(out, schema->opcode);
    buffer_append_u64(out, schema->keywords);
    buffer_append_u8(out, schema->is_raw);
    buffer_append_u32(out, count_fields(schema->fields, schema->field_count));
    append_fields(out, schema->fields, schema->field_count);
}

struct field_pool {
    struct field *next;
    uint32_t left;
};

static struct extent read_extent(struct cursor *body)
{
    enum extent_kind kind = (enum extent_kind)cursor_u8(body);
    return (struct extent){kind, cursor_u32(body)};
}

static const struct field *read_fields(struct cursor *body, struct field_pool *pool, uint32_t *count)
{
    *count = cursor_u32(body);
    body->failed |= *count > pool->left;
    if (body->failed || *count == 0)
        return NULL;
    struct field *fields = pool->next;
    pool->next += *count;
    pool->left -= *count;
    for (struct field *field = fields; field < fields + *count; field++) {
        bool has_name = cursor_u8(body);
        const char *name = cursor_text(body);
        field->name = has_name ? name : NULL;
        field->type = (enum field_type)cursor_u8(body);
        field->size = cursor_u8(body);
        field->length = read_extent(body);
        field->count = read_extent(body);
        field->place = (enum field_place)cursor_u8(body);
        field->offset = cursor_u32(body);
        field->members = read_fields(body, pool, &field->member_count);
    }
    return fields;
}

struct schema *wire_read_schema(struct cursor *body, struct error *err)
{
    struct schema description = {.provider = cursor_text(body)};
    description.name = cursor_text(body);
    description.id = (int32_t)cursor_u32(body);
    description.has_guid = cursor_u8(body);
    wire_read(body, &description.guid, sizeof description.guid);
    description.version = cursor_u8(body);
    description.level = cursor_u8(body);
    description.opcode = cursor_u8(body);
    description.keywords = cursor_u64(body);
    description.is_raw = cursor_u8(body);

    uint32_t total = cursor_u32(body);
    body->failed |= total > SCHEMA_MAX_FIELDS;
    struct field *fields = calloc(body->failed ? 1 : total + 1, sizeof *fields);
    if (!fields) {
        error_no_memory(err);
        return NULL;
    }
    description.fields = read_fields(body, &(struct field_pool){fields, total}, &description.field_count);
    struct schema *schema = body->failed ? NULL : schema_create(&description, err);
    if (body->failed)
        error_set(err, CAUSE_DAMAGED, "an event type's description is cut short");
    free(fields);
    return schema;
}

static inline uint8_t *put(uint8_t *at, const void *data, size_t size)
{
    if (size)
        memcpy(at, data, size);
    return at + size;
}

/* The head's members go to and from memory one by one: copying it whole just after filling it stalls the processor. */
#define HEAD(packed, member) ((packed) + offsetof(struct packed_event, member))

void wire_append_event(struct buffer *out, const struct event *event)
{
    size_t process_size = event->process ? strlen(event->process) + 1 : 0;
    uint8_t *head =
        buffer_reserve(out, sizeof(struct packed_event) + 2 * sizeof(struct guid) + process_size + event->payload_size);
    if (!head)
        return;
    store_u64(HEAD(head, time), (uint64_t)event->time);
    store_u64(HEAD(head, stack_digest), event_stack_digest(event));
    store_u32(HEAD(head, pid), event->pid);
    store_u32(HEAD(head, tid), event->tid);
    store_u32(HEAD(head, cpu), event->cpu);
    store_u32(HEAD(head, payload_size), event->payload_size);
    store_u32(HEAD(head, process_size), (uint32_t)process_size);
    *HEAD(head, session) = event->session;
    *HEAD(head, pointer_size) = event->pointer_size;
    *HEAD(head, has_activity) = event->activity != NULL;
    *HEAD(head, has_related) = event->related != NULL;
    uint8_t *at = put(head + sizeof(struct packed_event), event->payload, event->payload_size);
    at = put(at, event->activity, event->activity ? sizeof(struct guid) : 0);
    at = put(at, event->related, event->related ? sizeof(struct guid) : 0);
    out->size = (size_t)(put(at, event->process, process_size) - out->data);
}

const uint8_t *wire_event_payload(const uint8_t *packed, uint32_t *size)
{
    *size = load_u32(HEAD(packed, payload_size));
    return packed + sizeof(struct packed_event);
}

void wire_view_event(const uint8_t *packed, struct schema *schema, struct event *out)
{
    uint32_t payload_size;
    const uint8_t *payload = wire_event_payload(packed, &payload_size);
    const struct guid *ids = (const struct guid *)(payload + payload_size);
    bool has_activity = *HEAD(packed, has_activity), has_related = *HEAD(packed, has_related);
    *out = (struct event){
        .time = (int64_t)load_u64(HEAD(packed, time)),
        .stack_digest = load_u64(HEAD(packed, stack_digest)),
        .schema = schema,
        .payload = payload,
        .payload_size = payload_size,
        .pid = load_u32(HEAD(packed, pid)),
        .tid = load_u32(HEAD(packed, tid)),
        .cpu = load_u32(HEAD(packed, cpu)),
        .session = *HEAD(packed, session),
        .pointer_size = *HEAD(packed, pointer_size),
        .process = load_u32(HEAD(packed, process_size)) ? (const char *)(ids + has_activity + has_related) : NULL,
        .activity = has_activity ? ids : NULL,
        .related = has_related ? ids + has_activity : NULL,
    };
}
