#include "format/nettrace/objects.h"
#include "base/cursor.h"
#include "format/formats.h"

#define MAGIC "Nettrace"
#define MAGIC_SIZE 8
#define PREAMBLE MAGIC "\x14\0\0\0!FastSerialization.1"
#define PREAMBLE_SIZE 32
#define OBJECT_START "\x05\x05\x01"
#define OBJECT_START_SIZE 3
#define TYPE_HEAD_SIZE (OBJECT_START_SIZE + 12)
#define TAG_END_OF_STREAM 1
#define TAG_END_OF_OBJECT 6
#define MAX_TYPE_NAME 32
#define TRACE_SIZE 48
#define TRACE_VERSION 4
#define BLOCK_VERSION 2
#define MAX_FREQUENCY (9 * SECOND) /* So that a fraction of a second, in nanoseconds, cannot overflow. */
#define MAX_SECONDS (INT64_MAX / SECOND - 1)

static const char *const type_names[] = {
    [NETTRACE_METADATA] = "MetadataBlock", [NETTRACE_STACKS] = "StackBlock", [NETTRACE_EVENTS] = "EventBlock",
    [NETTRACE_SEQUENCE_POINT] = "SPBlock", [NETTRACE_TRACE] = "Trace",
};

bool nettrace_recognise(const uint8_t *head, size_t size)
{
    return size >= MAGIC_SIZE && memcmp(head, MAGIC, MAGIC_SIZE) == 0;
}

static enum nettrace_kind kind_named(const uint8_t *name, size_t size)
{
    for (size_t kind = NETTRACE_METADATA; kind < COUNT_OF(type_names); kind++)
        if (strlen(type_names[kind]) == size && memcmp(type_names[kind], name, size) == 0)
            return (enum nettrace_kind)kind;
    return NETTRACE_UNKNOWN_BLOCK;
}

static size_t padding_at(uint64_t offset)
{
    return (size_t)((4 - offset % 4) % 4);
}

static enum nettrace_framing short_of(struct nettrace_object *out, size_t extent)
{
    out->extent = extent;
    return NETTRACE_SHORT;
}

static enum nettrace_framing broken(struct error *err, enum cause cause, const char *reason)
{
    error_set(err, cause, "%s", reason);
    return NETTRACE_BROKEN;
}

/* Reads the type at data + *at, and steps over it. */
static enum nettrace_framing frame_type(const uint8_t *data, size_t size, size_t *at, struct nettrace_object *out,
                                        struct error *err)
{
    const uint8_t *type = data + *at;
    if (memcmp(type, OBJECT_START, LESSER(size - *at, OBJECT_START_SIZE)) != 0)
        return broken(err, CAUSE_DAMAGED, "no block begins here");
    if (size < *at + TYPE_HEAD_SIZE)
        return short_of(out, *at + TYPE_HEAD_SIZE);
    uint32_t least_version = load_u32(type + OBJECT_START_SIZE + 4), name_size = load_u32(type + OBJECT_START_SIZE + 8);
    if (name_size > MAX_TYPE_NAME)
        return broken(err, CAUSE_DAMAGED, "a block's type is garbled");
    *at += TYPE_HEAD_SIZE + name_size + 1;
    if (size < *at + sizeof(uint32_t))
        return short_of(out, *at + sizeof(uint32_t));
    if (data[*at - 1] != TAG_END_OF_OBJECT)
        return broken(err, CAUSE_DAMAGED, "a block's type is garbled");
    out->kind = kind_named(type + TYPE_HEAD_SIZE, name_size);
    if (least_version > (out->kind == NETTRACE_TRACE ? TRACE_VERSION + 1u : BLOCK_VERSION))
        return broken(err, CAUSE_TOO_NEW, "a block needs a newer reader than this one");
    return NETTRACE_WHOLE;
}

static enum nettrace_framing frame_preamble(const uint8_t *data, size_t size, struct nettrace_object *out,
                                            struct error *err)
{
    if (size >= MAGIC_SIZE + 4 && nettrace_recognise(data, size) && load_u32(data + MAGIC_SIZE) == 0)
        return broken(err, CAUSE_TOO_NEW,
                      "this is nettrace version 6 or later, which flightrec reads only from a file");
    if (size && memcmp(data, PREAMBLE, LESSER(size, PREAMBLE_SIZE)) != 0)
        return broken(err, CAUSE_DAMAGED, "it does not begin as a nettrace stream does");
    return size <= PREAMBLE_SIZE ? short_of(out, PREAMBLE_SIZE + 1) : NETTRACE_WHOLE;
}

enum nettrace_framing nettrace_frame(uint64_t offset, const uint8_t *data, size_t size, size_t max_body,
                                     struct nettrace_object *out, struct error *err)
{
    *out = (struct nettrace_object){.kind = NETTRACE_END, .extent = 1};
    bool is_first = offset == 0;
    if (!is_first && (size == 0 || data[0] == TAG_END_OF_STREAM))
        return size ? NETTRACE_WHOLE : NETTRACE_SHORT;
    size_t at = is_first ? PREAMBLE_SIZE : 0;
    enum nettrace_framing framing = is_first ? frame_preamble(data, size, out, err) : NETTRACE_WHOLE;
    if (framing != NETTRACE_WHOLE || (framing = frame_type(data, size, &at, out, err)) != NETTRACE_WHOLE)
        return framing;
    if (is_first != (out->kind == NETTRACE_TRACE))
        return broken(err, CAUSE_DAMAGED, "the Trace object is missing or misplaced");

    out->size = is_first ? TRACE_SIZE : load_u32(data + at);
    if (!is_first)
        at += sizeof(uint32_t) + padding_at(offset + at);
    if (out->size > max_body) {
        error_set(err, CAUSE_DAMAGED, "a block claims %s, and the limit is %s", size_text(out->size).text,
                  size_text(max_body).text);
        return NETTRACE_BROKEN;
    }
    out->extent = at + out->size + 1;
    if (size < out->extent)
        return NETTRACE_SHORT;
    out->body = data + at;
    return data[out->extent - 1] == TAG_END_OF_OBJECT
               ? NETTRACE_WHOLE
               : broken(err, CAUSE_DAMAGED, "a block does not end where it says");
}

size_t nettrace_find_block(const uint8_t *data, size_t size)
{
    static const uint8_t start[] = {5, 5, 1, BLOCK_VERSION, 0, 0, 0};
    for (size_t at = 0; at + sizeof start <= size; at++)
        if (data[at] == start[0] && memcmp(data + at, start, sizeof start) == 0)
            return at;
    return size;
}

bool nettrace_take_clock(struct cursor *cur, struct nettrace_trace *out, struct error *err)
{
    struct calendar_time date = {0};
    int *const parts[] = {&date.year, &date.month, &date.weekday, &date.day, &date.hour, &date.minute, &date.second};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = cursor_u16(cur);
    date.nanosecond = (int)(cursor_u16(cur) % 1000 * MILLISECOND);
    out->sync_ticks = (int64_t)cursor_u64(cur);
    out->frequency = (int64_t)cursor_u64(cur);
    out->pointer_size = cursor_u32(cur);
    if (!timestamp_from_calendar(&date, &out->sync_time) || out->frequency <= 0 || out->frequency > MAX_FREQUENCY ||
        (out->pointer_size != 4 && out->pointer_size != 8))
        return error_set(err, CAUSE_DAMAGED, "the Trace object has an impossible date, clock or pointer size");
    return true;
}

bool nettrace_read_trace(const struct nettrace_object *object, struct nettrace_trace *out, struct error *err)
{
    struct cursor cur = cursor_over(object->body, object->size);
    if (!nettrace_take_clock(&cur, out, err))
        return false;
    out->pid = cursor_u32(&cur);
    out->processors = cursor_u32(&cur);
    return true;
}

int64_t nettrace_ticks_to_nanoseconds(int64_t ticks, int64_t frequency)
{
    int64_t seconds = ticks / frequency;
    if (seconds > MAX_SECONDS || seconds < -MAX_SECONDS)
        return seconds > 0 ? INT64_MAX : INT64_MIN;
    return seconds * SECOND + ticks % frequency * SECOND / frequency;
}

static bool write_bytes(struct nettrace_writer *writer, const void *data, size_t size, struct error *err)
{
    writer->offset += size;
    return size == 0 || writer->sink->write(writer->sink, data, size, err);
}

static bool write_object(struct nettrace_writer *writer, enum nettrace_kind kind, const void *body, size_t size,
                         struct error *err)
{
    uint8_t head[TYPE_HEAD_SIZE + MAX_TYPE_NAME + 8] = OBJECT_START;
    uint32_t version = kind == NETTRACE_TRACE ? TRACE_VERSION : BLOCK_VERSION;
    size_t name_size = strlen(type_names[kind]), at = TYPE_HEAD_SIZE + name_size;
    store_u32(head + OBJECT_START_SIZE, version);
    store_u32(head + OBJECT_START_SIZE + 4, version);
    store_u32(head + OBJECT_START_SIZE + 8, (uint32_t)name_size);
    memcpy(head + TYPE_HEAD_SIZE, type_names[kind], name_size);
    head[at++] = TAG_END_OF_OBJECT;
    if (kind != NETTRACE_TRACE) {
        store_u32(head + at, (uint32_t)size);
        at += sizeof(uint32_t) + padding_at(writer->offset + at);
    }
    return write_bytes(writer, head, at, err) && write_bytes(writer, body, size, err) &&
           write_bytes(writer, &(uint8_t){TAG_END_OF_OBJECT}, 1, err);
}

bool nettrace_write_trace(struct nettrace_writer *writer, const struct nettrace_trace *trace, struct error *err)
{
    struct calendar_time date = timestamp_to_calendar(trace->sync_time);
    const int parts[] = {date.year, date.month,  date.weekday, date.day,
                         date.hour, date.minute, date.second,  (int)(date.nanosecond / MILLISECOND)};
    uint8_t body[TRACE_SIZE];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        store_u16(body + 2 * i, (uint16_t)parts[i]);
    store_u64(body + 16, (uint64_t)trace->sync_ticks);
    store_u64(body + 24, (uint64_t)trace->frequency);
    store_u32(body + 32, trace->pointer_size);
    store_u32(body + 36, trace->pid);
    store_u32(body + 40, trace->processors);
    store_u32(body + 44, (uint32_t)MILLISECOND); /* The sample profiler's interval. */
    return write_bytes(writer, PREAMBLE, PREAMBLE_SIZE, err) &&
           write_object(writer, NETTRACE_TRACE, body, sizeof body, err);
}

bool nettrace_write_block(struct nettrace_writer *writer, enum nettrace_kind kind, const void *body, size_t size,
                          struct error *err)
{
    return write_object(writer, kind, body, size, err);
}

bool nettrace_write_end(struct nettrace_writer *writer, struct error *err)
{
    return write_bytes(writer, &(uint8_t){TAG_END_OF_STREAM}, 1, err);
}
