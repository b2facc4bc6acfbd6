#include "base/timestamp.h"
#include "base/unicode.h"
#include "format/jsonl/line.h"

static void append_id(struct buffer *out, const char *key, uint32_t id)
{
    if (id == EVENT_NO_ID)
        return;
    buffer_append_text(out, key);
    jsonl_append_integer(out, id);
}

static void append_guid(struct buffer *out, const char *key, const struct guid *guid)
{
    if (!guid)
        return;
    buffer_append_text(out, key);
    jsonl_append_text(out, guid_text(guid).text);
}

static void append_type(struct buffer *out, const struct schema *schema)
{
    APPEND_LITERAL(out, ",\"provider\":");
    jsonl_append_text(out, schema->provider);
    append_guid(out, ",\"guid\":", schema->has_guid ? &schema->guid : NULL);
    APPEND_LITERAL(out, ",\"event\":");
    jsonl_append_text(out, schema->name);
    if (schema->id != SCHEMA_NO_ID) {
        APPEND_LITERAL(out, ",\"id\":");
        jsonl_append_integer(out, schema->id);
    }
}

static void append_origin(struct buffer *out, const struct event *event)
{
    append_id(out, ",\"pid\":", event->pid);
    append_id(out, ",\"tid\":", event->tid);
    append_id(out, ",\"cpu\":", event->cpu);
    if (event->process) {
        APPEND_LITERAL(out, ",\"process\":");
        jsonl_append_text(out, event->process);
    }
    append_guid(out, ",\"activity\":", event->activity);
    append_guid(out, ",\"related_activity\":", event->related);
}

static void append_frame(struct buffer *out, uint64_t address, const struct frame_namer *namer, struct buffer *name)
{
    buffer_clear(name);
    if (namer && namer->name(namer->context, address, name) && name->size) {
        const char *text = (const char *)name->data;
        jsonl_append_string(out, text, utf8_valid_prefix(text, name->size));
        return;
    }
    buffer_append_u8(out, '"');
    jsonl_append_address(out, address);
    buffer_append_u8(out, '"');
}

void jsonl_append_named_event(struct buffer *out, const struct event *event, const struct frame_namer *namer,
                              struct buffer *scratch)
{
    APPEND_LITERAL(out, "{\"time\":\"");
    buffer_append(out, timestamp_text(event->time).text, TIMESTAMP_LENGTH);
    if (event->session == SESSION_KERNEL)
        APPEND_LITERAL(out, "\",\"session\":\"kernel\"");
    else
        APPEND_LITERAL(out, "\",\"session\":\"user\"");
    append_type(out, event->schema);
    append_origin(out, event);
    APPEND_LITERAL(out, ",\"fields\":");
    jsonl_append_fields(out, event, scratch);
    if (event->schema->is_raw) {
        APPEND_LITERAL(out, ",\"raw\":\"");
        jsonl_append_hex(out, event->payload, event->payload_size);
        buffer_append_u8(out, '"');
    }
    for (size_t i = 0; i < event->frame_count; i++) {
        buffer_append_text(out, i ? "," : ",\"stack\":[");
        append_frame(out, event->frames[i], namer, scratch);
    }
    if (event->frame_count)
        buffer_append_u8(out, ']');
    buffer_append_u8(out, '}');
}

void jsonl_append_event(struct buffer *out, const struct event *event, struct buffer *scratch)
{
    jsonl_append_named_event(out, event, NULL, scratch);
}
