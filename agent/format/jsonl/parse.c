#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/unicode.h"
#include "format/jsonl/line.h"
#include "format/jsonl/scan.h"
#include <stdlib.h>

/* A frame given by name gets an address that no machine has: this, plus where the name is kept. */
#define NAMED_FRAME UINT64_C(0xF11E000000000000)
/* Smaller numbers could as well be seconds, milliseconds or microseconds. */
#define LEAST_NANOSECONDS INT64_C(100000000000000000)

/* A little short of what 64 bits hold, so that every time that is read can be written and read again. */
#define FARTHEST_TIME INT64_C(9200000000000000000)

enum key {
    KEY_TIME,
    KEY_SESSION,
    KEY_PROVIDER,
    KEY_EVENT,
    KEY_ID,
    KEY_PID,
    KEY_TID,
    KEY_PROCESS,
    KEY_FIELDS,
    KEY_CPU,
    KEY_GUID,
    KEY_ACTIVITY,
    KEY_RELATED,
    KEY_RAW,
    KEY_STACK,
    KEY_COUNT
};

static const char *const key_names[KEY_COUNT] = {
    "time", "session",  "provider",         "event", "id",    "pid", "tid", "process", "fields", "cpu",
    "guid", "activity", "related_activity", "raw",   "stack",
};

/* What a line says beside its fields. */
struct heading {
    unsigned seen; /* A bit for each key. */
    struct schema type;
    struct event event;
    struct scanner fields; /* Read last, since the builder needs the event's type first. */
    struct guid activity, related;
};

struct jsonl_parser {
    struct event_builder builder;
    struct heading heading;
    struct buffer key, text, provider, name, process, raw, frames, frame_names;
    size_t depth;
};

struct jsonl_parser *jsonl_parser_create(void)
{
    return calloc(1, sizeof(struct jsonl_parser));
}

void jsonl_parser_free(struct jsonl_parser *parser)
{
    if (!parser)
        return;
    struct buffer *buffers[] = {&parser->key,     &parser->text, &parser->provider, &parser->name,
                                &parser->process, &parser->raw,  &parser->frames,   &parser->frame_names};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    builder_free(&parser->builder);
    free(parser);
}

static bool has(const struct heading *heading, enum key key)
{
    return heading->seen & (1u << key);
}

static enum key find_key(const char *name)
{
    for (enum key key = 0; key < KEY_COUNT; key++)
        if ((name[0] | 0x20) == key_names[key][0] && (!strcmp(name, key_names[key]) || text_same(name, key_names[key])))
            return key;
    return KEY_COUNT;
}

static bool refuse_value(enum key key, const char *wanted, struct error *err)
{
    return error_set(err, CAUSE_USAGE, "\"%s\" must be %s", key_names[key], wanted);
}

static bool convert_time(const struct value *value, int64_t *time, struct error *err)
{
    if (value->kind == VALUE_INT && value->integer >= LEAST_NANOSECONDS)
        *time = value->integer;
    else if (value->kind != VALUE_TEXT)
        return refuse_value(KEY_TIME, "like \"2026-01-02T03:04:05.678Z\", or whole nanoseconds since 1970", err);
    else if (!timestamp_parse(value->text.data, time, err))
        return error_wrap(err, "\"time\"");
    return (*time > -FARTHEST_TIME && *time < FARTHEST_TIME) || refuse_value(KEY_TIME, "within 1679 to 2260", err);
}

static bool convert_id(enum key key, const struct value *value, uint32_t *id, struct error *err)
{
    double number;
    double most = key == KEY_ID ? INT32_MAX : UINT32_MAX;
    if (!value_as_number(value, &number) || !(number >= -1 && number <= most) || number != (double)(int64_t)number)
        return refuse_value(key, key == KEY_ID ? "a whole number below 2^31" : "a whole number below 2^32", err);
    *id = number < 0 ? EVENT_NO_ID : (uint32_t)number;
    return true;
}

static bool convert_name(enum key key, const struct value *value, struct buffer *name, struct error *err)
{
    if (value->kind != VALUE_TEXT && value->kind != VALUE_INT)
        return refuse_value(key, "text", err);
    buffer_clear(name);
    if (value->kind == VALUE_INT)
        jsonl_append_integer(name, value->integer);
    else
        utf8_append_repaired(name, value->text.data, value->text.size);
    return !name->failed || error_no_memory(err);
}

static bool convert_guid(enum key key, const struct value *value, struct guid *guid, struct error *err)
{
    if (value->kind == VALUE_TEXT && guid_parse(value->text.data, guid))
        return true;
    return refuse_value(key, "a GUID, like \"00000011-0000-0000-0000-0000be4d9d59\"", err);
}

static bool convert_session(const struct value *value, uint8_t *session, struct error *err)
{
    for (enum session_kind kind = 0; value->kind == VALUE_TEXT && kind < SESSION_KIND_COUNT; kind++) {
        if (text_same(value->text.data, session_kind_name(kind))) {
            *session = (uint8_t)kind;
            return true;
        }
    }
    return refuse_value(KEY_SESSION, "\"kernel\" or \"user\"", err);
}

static bool is_hex(const char *text, size_t size)
{
    return strspn(text, "0123456789abcdefABCDEF") == size;
}

static bool convert_raw(const struct value *value, struct buffer *raw, struct error *err)
{
    if (value->kind != VALUE_TEXT || value->text.size % 2 || !is_hex(value->text.data, value->text.size))
        return refuse_value(KEY_RAW, "hex digits, two for each byte", err);
    for (size_t i = 0; i < value->text.size; i += 2) {
        char pair[] = {value->text.data[i], value->text.data[i + 1], '\0'};
        buffer_append_u8(raw, (uint8_t)strtoul(pair, NULL, 16));
    }
    return !raw->failed || error_no_memory(err);
}

static bool convert(struct jsonl_parser *parser, enum key key, const struct value *value, struct error *err)
{
    struct heading *heading = &parser->heading;
    switch (key) {
    case KEY_TIME:
        return convert_time(value, &heading->event.time, err);
    case KEY_SESSION:
        return convert_session(value, &heading->event.session, err);
    case KEY_PROVIDER:
        return convert_name(key, value, &parser->provider, err);
    case KEY_EVENT:
        return convert_name(key, value, &parser->name, err);
    case KEY_PROCESS:
        return convert_name(key, value, &parser->process, err);
    case KEY_ID:
        return convert_id(key, value, (uint32_t *)&heading->type.id, err);
    case KEY_PID:
        return convert_id(key, value, &heading->event.pid, err);
    case KEY_TID:
        return convert_id(key, value, &heading->event.tid, err);
    case KEY_CPU:
        return convert_id(key, value, &heading->event.cpu, err);
    case KEY_GUID:
        return convert_guid(key, value, &heading->type.guid, err);
    case KEY_ACTIVITY:
        return convert_guid(key, value, &heading->activity, err);
    case KEY_RELATED:
        return convert_guid(key, value, &heading->related, err);
    case KEY_RAW:
        return convert_raw(value, &parser->raw, err);
    default:
        return refuse_value(key, key == KEY_STACK ? "a list of text" : "an object, like {\"code\":503}", err);
    }
}

static bool read_frame(struct scanner *scan, const char *key, void *context)
{
    (void)key;
    struct jsonl_parser *parser = context;
    if (parser->frames.size == JSONL_MAX_FRAMES * sizeof(uint64_t))
        return error_set(scan->err, CAUSE_USAGE, "\"stack\" has more than %d frames", JSONL_MAX_FRAMES);
    buffer_clear(&parser->text);
    if (!scan_string(scan, &parser->text))
        return false;
    const char *text = buffer_text(&parser->text);
    size_t size = strlen(text);
    if (text_starts_with(text, "0x") && size > 2 && size <= 18 && is_hex(text + 2, size - 2)) {
        buffer_append_u64(&parser->frames, strtoull(text, NULL, 16));
    } else {
        buffer_append_u64(&parser->frames, NAMED_FRAME + parser->frame_names.size);
        buffer_append(&parser->frame_names, text, size + 1);
    }
    return !(parser->frames.failed || parser->frame_names.failed) || error_no_memory(scan->err);
}

/* Other keys may be a later release's; but a slip for "fields" would silently lose the payload. */
static bool skip_unknown(struct scanner *scan, const char *name)
{
    struct suggestion suggestion = {.wanted = name};
    suggestion_offer(&suggestion, key_names[KEY_FIELDS]);
    if (suggestion.best && scan_peek(scan) == '{')
        return error_set(scan->err, CAUSE_USAGE, "unknown key \"%s\"; did you mean \"fields\"?", name);
    return scan_skip(scan);
}

static bool read_heading_member(struct scanner *scan, const char *name, void *context)
{
    struct jsonl_parser *parser = context;
    enum key key = find_key(name);
    if (key == KEY_COUNT)
        return skip_unknown(scan, name);
    if (has(&parser->heading, key))
        return error_set(scan->err, CAUSE_USAGE, "\"%s\" is given twice", key_names[key]);

    char first = scan_peek(scan);
    struct value value = {.kind = VALUE_MAP};
    if (first != '{' && first != '[' && !scan_scalar(scan, &parser->text, &value))
        return false;
    if (value.kind == VALUE_NULL)
        return true;
    parser->heading.seen |= 1u << key;
    if (key == KEY_FIELDS && first == '{') {
        parser->heading.fields = *scan;
        return scan_skip(scan);
    }
    if (key == KEY_STACK && first == '[')
        return scan_items(scan, &parser->key, read_frame, parser);
    return convert(parser, key, &value, scan->err);
}

static bool read_heading(struct jsonl_parser *parser, struct scanner *scan)
{
    struct heading *heading = &parser->heading;
    *heading = (struct heading){.type.id = SCHEMA_NO_ID};
    heading->event.pid = heading->event.tid = heading->event.cpu = EVENT_NO_ID;
    buffer_clear(&parser->raw);
    buffer_clear(&parser->frames);
    buffer_clear(&parser->frame_names);

    if (scan_peek(scan) != '{')
        return scan_refuse(scan, "one JSON object on each line");
    if (!scan_items(scan, &parser->key, read_heading_member, parser))
        return false;
    scan_peek(scan);
    if (scan->at != scan->end)
        return scan_refuse(scan, "the line to end after its event");

    heading->type.provider = buffer_text(&parser->provider);
    heading->type.name = buffer_text(&parser->name);
    if (!has(heading, KEY_PROVIDER) || !*heading->type.provider)
        return error_set(scan->err, CAUSE_USAGE, "\"provider\" is missing");
    if (!has(heading, KEY_EVENT) || !*heading->type.name)
        return error_set(scan->err, CAUSE_USAGE, "\"event\" is missing");
    heading->type.has_guid = has(heading, KEY_GUID);
    heading->type.is_raw = has(heading, KEY_RAW);
    return true;
}

static bool read_field(struct scanner *scan, const char *name, void *context)
{
    struct jsonl_parser *parser = context;
    char first = scan_peek(scan);
    if (first != '{' && first != '[') {
        struct value value;
        if (!scan_scalar(scan, &parser->text, &value))
            return false;
        builder_value(&parser->builder, name, &value);
        return true;
    }
    if (++parser->depth >= SCHEMA_MAX_DEPTH)
        return error_set(scan->err, CAUSE_USAGE, "\"fields\" is nested more than %d deep", SCHEMA_MAX_DEPTH);
    if (first == '{')
        builder_open_map(&parser->builder, name);
    else
        builder_open_list(&parser->builder, name);
    if (!scan_items(scan, &parser->key, read_field, parser))
        return false;
    builder_close(&parser->builder);
    parser->depth--;
    return true;
}

static bool read_payload(struct jsonl_parser *parser, struct error *err)
{
    struct heading *heading = &parser->heading;
    builder_begin_as(&parser->builder, &heading->type);
    parser->depth = 0;
    if (!heading->type.is_raw)
        return !has(heading, KEY_FIELDS) || scan_items(&heading->fields, &parser->key, read_field, parser);
    builder_raw(&parser->builder, parser->raw.data, parser->raw.size);
    if (!has(heading, KEY_FIELDS))
        return true;
    heading->fields.at++;
    return scan_peek(&heading->fields) == '}' || error_set(err, CAUSE_USAGE, "give \"fields\" or \"raw\", not both");
}

static void copy_heading(struct jsonl_parser *parser, struct event *event)
{
    struct heading *heading = &parser->heading;
    if (has(heading, KEY_SESSION))
        event->session = heading->event.session;
    else if (text_same(heading->type.provider, session_kind_name(SESSION_KERNEL)))
        event->session = SESSION_KERNEL;
    event->pid = heading->event.pid;
    event->tid = heading->event.tid;
    event->cpu = heading->event.cpu;
    event->process = has(heading, KEY_PROCESS) ? buffer_text(&parser->process) : NULL;
    event->activity = guid_is_zero(&heading->activity) ? NULL : &heading->activity;
    event->related = guid_is_zero(&heading->related) ? NULL : &heading->related;
    event->frames = (const uint64_t *)(const void *)parser->frames.data;
    event->frame_count = (uint16_t)(parser->frames.size / sizeof(uint64_t));
}

struct event *jsonl_parse_line(struct jsonl_parser *parser, const char *line, size_t size, bool *has_time,
                               struct error *err)
{
    if (size > JSONL_MAX_LINE) {
        error_set(err, CAUSE_USAGE, "the line is longer than the limit of 1MB");
        return NULL;
    }
    struct scanner scan = scanner_over(line, size, err);
    if (!read_heading(parser, &scan) || !read_payload(parser, err))
        return NULL;
    struct event *event = builder_finish(&parser->builder, parser->heading.event.time, err);
    if (!event) {
        if (err && err->cause != CAUSE_MEMORY)
            err->cause = CAUSE_USAGE;
        return NULL;
    }
    copy_heading(parser, event);
    *has_time = has(&parser->heading, KEY_TIME);
    return event;
}

/* Ends the walk at the time, by returning false. */
static bool stop_at_time(struct scanner *scan, const char *name, void *context)
{
    struct jsonl_parser *parser = context;
    struct value value;
    if (find_key(name) != KEY_TIME)
        return scan_skip(scan);
    if (scan_scalar(scan, &parser->text, &value) && convert_time(&value, &parser->heading.event.time, NULL))
        parser->heading.seen = 1u << KEY_TIME;
    return false;
}

bool jsonl_peek_time(struct jsonl_parser *parser, const char *line, size_t size, int64_t *time)
{
    struct scanner scan = scanner_over(line, size, NULL);
    parser->heading.seen = 0;
    if (scan_peek(&scan) == '{')
        scan_items(&scan, &parser->key, stop_at_time, parser);
    *time = parser->heading.event.time;
    return has(&parser->heading, KEY_TIME);
}

bool jsonl_name_frame(const struct jsonl_parser *parser, uint64_t address, struct buffer *out)
{
    if (address - NAMED_FRAME >= parser->frame_names.size)
        return false;
    const char *name = (const char *)parser->frame_names.data + (address - NAMED_FRAME);
    utf8_append_repaired(out, name, strlen(name));
    return true;
}
