#include "analysis/event_text.h"
#include "base/array.h"
#include "base/timestamp.h"
#include "base/unicode.h"
#include "format/jsonl/encode.h"

void event_text_append(struct buffer *out, const char *text)
{
    size_t plain = 0;
    while (text[plain] >= ' ' && text[plain] <= '~')
        plain++;
    buffer_append(out, text, plain);
    if (text[plain])
        utf8_append_printable(out, text + plain, strlen(text + plain));
}

static void append_text_value(struct buffer *out, const char *text, size_t size)
{
    size_t plain = 0;
    while (plain < size && text[plain] > ' ' && text[plain] <= '~' && text[plain] != '"')
        plain++;
    if (plain == size && size > 0) {
        buffer_append(out, text, size);
        return;
    }
    buffer_append_u8(out, '"');
    for (const char *quote; size > 0 && (quote = memchr(text, '"', size)); text = quote + 1) {
        utf8_append_printable(out, text, (size_t)(quote - text));
        APPEND_LITERAL(out, "\\\"");
        size -= (size_t)(quote - text) + 1;
    }
    utf8_append_printable(out, text, size);
    buffer_append_u8(out, '"');
}

static void append_labels(struct buffer *out, const struct field *field, uint64_t number)
{
    char separator = '(';
    for (uint32_t i = 0; i < field->label_count; i++) {
        uint64_t label = field->labels[i].value;
        if (label == number || (field->labels_are_bits && label != 0 && (number & label) == label)) {
            buffer_append_u8(out, (uint8_t)separator);
            event_text_append(out, field->labels[i].text);
            separator = '|';
        }
    }
    if (separator != '(')
        buffer_append_u8(out, ')');
}

static void append_value(struct buffer *out, const struct value *value, struct buffer *scratch);

static void append_items(struct buffer *out, struct value_walk walk, const char *first, const char *between,
                         struct buffer *scratch)
{
    const char *name;
    struct value item;
    for (const char *separator = first; value_next(&walk, &name, scratch, &item); separator = between) {
        buffer_append_text(out, separator);
        if (name) {
            event_text_append(out, name);
            buffer_append_u8(out, '=');
        }
        append_value(out, &item, scratch);
    }
}

static void append_value(struct buffer *out, const struct value *value, struct buffer *scratch)
{
    if (value->kind == VALUE_TEXT) {
        append_text_value(out, value->text.data, value->text.size);
    } else if (value->kind == VALUE_LIST || value->kind == VALUE_MAP) {
        buffer_append_u8(out, value->kind == VALUE_LIST ? '[' : '{');
        append_items(out, value->items, "", ", ", scratch);
        buffer_append_u8(out, value->kind == VALUE_LIST ? ']' : '}');
    } else {
        jsonl_append_value(out, value, scratch);
        if (value->kind == VALUE_INT && value->field && value->field->label_count)
            append_labels(out, value->field, (uint64_t)value->integer);
    }
}

void event_text_append_fields(struct buffer *out, const struct event *event, struct buffer *scratch)
{
    if (event->schema->is_raw) {
        APPEND_LITERAL(out, " raw=");
        jsonl_append_hex(out, event->payload, event->payload_size);
    } else {
        append_items(out, event_fields(event), " ", " ", scratch);
    }
}

void event_text_append_origin(struct buffer *out, const struct event *event)
{
    if (event->process)
        event_text_append(out, event->process);
    if (event->pid == EVENT_NO_ID && event->tid == EVENT_NO_ID) {
        if (!event->process)
            buffer_append_u8(out, '-');
        return;
    }
    buffer_append_u8(out, '[');
    if (event->pid != EVENT_NO_ID)
        jsonl_append_integer(out, event->pid);
    if (event->tid != EVENT_NO_ID) {
        buffer_append_u8(out, '/');
        jsonl_append_integer(out, event->tid);
    }
    buffer_append_u8(out, ']');
}

void event_text_append_name(struct buffer *out, const struct schema *schema)
{
    event_text_append(out, schema->provider);
    buffer_append_u8(out, '/');
    event_text_append(out, schema->name);
}

#define ORIGIN_WIDTH 24

void event_text_append_line(struct buffer *out, const struct event *event, struct buffer *scratch)
{
    static const char spaces[ORIGIN_WIDTH + 2] = "                         ";
    buffer_append(out, timestamp_text(event->time).text, TIMESTAMP_LENGTH);
    buffer_append(out, event->session == SESSION_KERNEL ? " kernel " : " user   ", sizeof " kernel " - 1);
    size_t start = out->size;
    event_text_append_origin(out, event);
    buffer_append(out, spaces, 1 + ORIGIN_WIDTH - LESSER(out->size - start, ORIGIN_WIDTH));
    event_text_append_name(out, event->schema);
    event_text_append_fields(out, event, scratch);
}
