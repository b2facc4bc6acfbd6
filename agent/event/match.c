#include "event/match.h"
#include "base/cursor.h"
#include "base/text.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define DIGITS_CAPACITY 32

struct condition {
    const char *name;
    bool is_payload;
    bool only_integers, has_negative;
    struct value *tests;
    size_t test_count;
};

struct match {
    json_t *document; /* Owns the names and globs. */
    size_t count;
    struct condition conditions[];
};

enum probe_kind { PROBE_TRUE, PROBE_ABSENT, PROBE_HEADER, PROBE_INTEGER, PROBE_FIELD };

struct probe {
    enum probe_kind kind;
    uint32_t index;
    const struct condition *condition;
    /* PROBE_INTEGER: an integer at a fixed place, which is compared with no decoding. */
    uint32_t offset, size;
    bool is_signed;
};

struct matcher {
    size_t count;
    struct probe probes[];
};

const char *const header_field_names[HEADER_FIELD_COUNT] = {"time", "provider", "event",   "pid",
                                                            "tid",  "process",  "activity"};

static bool give_integer(int64_t integer, struct value *out)
{
    *out = (struct value){.kind = VALUE_INT, .integer = integer};
    return true;
}

static bool give_text(const char *text, struct value *out)
{
    if (text)
        *out = (struct value){.kind = VALUE_TEXT, .text = {text, strlen(text)}};
    return text != NULL;
}

static bool give_guid(const struct guid *guid, struct buffer *scratch, struct value *out)
{
    buffer_clear(scratch);
    buffer_append_text(scratch, guid_text(guid).text);
    return give_text(buffer_text(scratch), out);
}

bool event_header_field(const struct event *event, enum header_field field, struct buffer *scratch, struct value *out)
{
    switch (field) {
    case HEADER_TIME:
        return give_integer(event->time, out);
    case HEADER_PROVIDER:
        return give_text(event->schema->provider, out);
    case HEADER_EVENT:
        return give_text(event->schema->name, out);
    case HEADER_PID:
        return event->pid != EVENT_NO_ID && give_integer(event->pid, out);
    case HEADER_TID:
        return event->tid != EVENT_NO_ID && give_integer(event->tid, out);
    case HEADER_PROCESS:
        return give_text(event->process, out);
    case HEADER_ACTIVITY:
        return event->activity && give_guid(event->activity, scratch, out);
    default:
        return false;
    }
}

static bool as_whole_number(const struct value *number, int64_t *out)
{
    if (number->kind == VALUE_INT) {
        *out = number->integer;
        return true;
    }
    if (!(number->real >= -0x1p63 && number->real < 0x1p63))
        return false;
    *out = (int64_t)number->real;
    return (double)*out == number->real;
}

static const char *digits_of(const struct value *number, char digits[DIGITS_CAPACITY])
{
    int64_t whole;
    if (as_whole_number(number, &whole))
        snprintf(digits, DIGITS_CAPACITY, "%" PRId64, whole);
    else
        snprintf(digits, DIGITS_CAPACITY, "%.15g", number->real);
    return digits;
}

static bool numbers_equal(const struct value *a, const struct value *b)
{
    if (a->kind == VALUE_FLOAT && b->kind == VALUE_FLOAT)
        return a->real == b->real;
    int64_t first, second;
    return as_whole_number(a, &first) && as_whole_number(b, &second) && first == second;
}

/* Pointers read as hex text, so hex digits count too. */
static bool text_spells(const struct value *text, const struct value *number)
{
    char found[DIGITS_CAPACITY], digits[DIGITS_CAPACITY], *end;
    if (text->text.size == 0 || text->text.size >= sizeof found || memchr(text->text.data, 0, text->text.size))
        return false;
    memcpy(found, text->text.data, text->text.size);
    found[text->text.size] = '\0';
    if (number->kind == VALUE_INT && text_starts_with(found, "0x") && text->text.size <= sizeof "0x" - 1 + 16)
        return strtoull(found, &end, 16) == (uint64_t)number->integer && !*end;
    return strcmp(found, digits_of(number, digits)) == 0;
}

bool match_test(const struct value *test, const struct value *value)
{
    char digits[DIGITS_CAPACITY];
    bool is_number = value->kind == VALUE_INT || value->kind == VALUE_FLOAT;
    switch (test->kind) {
    case VALUE_TEXT:
        if (value->kind == VALUE_TEXT)
            return glob_match_part(test->text.data, value->text.data, value->text.size);
        if (value->kind == VALUE_BOOL)
            return glob_match(test->text.data, value->boolean ? "true" : "false");
        return is_number && glob_match(test->text.data, digits_of(value, digits));
    case VALUE_INT:
    case VALUE_FLOAT:
        return is_number ? numbers_equal(test, value) : value->kind == VALUE_TEXT && text_spells(value, test);
    case VALUE_BOOL:
        return value->kind == VALUE_BOOL && value->boolean == test->boolean;
    default:
        return false;
    }
}

static bool read_test(const json_t *test, struct value *out)
{
    if (json_is_integer(test))
        return give_integer(json_integer_value(test), out);
    if (json_is_real(test))
        *out = (struct value){.kind = VALUE_FLOAT, .real = json_real_value(test)};
    else if (json_is_boolean(test))
        *out = (struct value){.kind = VALUE_BOOL, .boolean = json_is_true(test)};
    else
        return give_text(json_string_value(test), out);
    return true;
}

static bool read_condition(const json_t *object, struct condition *out, struct error *err)
{
    const json_t *tests = json_object_get(object, "any");
    out->name = json_string_value(json_object_get(object, "name"));
    out->is_payload = json_is_true(json_object_get(object, "payload"));
    out->test_count = json_array_size(tests);
    if (!out->name || !json_is_array(tests) || out->test_count > MATCH_MAX_TESTS)
        return error_set(err, CAUSE_DAMAGED, "a match's entry needs a name and at most %d values", MATCH_MAX_TESTS);
    out->tests = calloc(out->test_count + 1, sizeof *out->tests);
    if (!out->tests)
        return error_no_memory(err);

    out->only_integers = true;
    for (size_t i = 0; i < out->test_count; i++) {
        if (!read_test(json_array_get(tests, i), &out->tests[i]))
            return error_set(err, CAUSE_DAMAGED, "a match's value must be text, a number or a boolean");
        out->only_integers &= out->tests[i].kind == VALUE_INT;
        out->has_negative |= out->tests[i].kind == VALUE_INT && out->tests[i].integer < 0;
    }
    return true;
}

struct match *match_create(const json_t *conditions, struct error *err)
{
    size_t count = json_array_size(conditions);
    if (!json_is_array(conditions) || count > MATCH_MAX_CONDITIONS) {
        error_set(err, CAUSE_DAMAGED, "a match has at most %d entries", MATCH_MAX_CONDITIONS);
        return NULL;
    }
    struct match *match = calloc(1, sizeof *match + count * sizeof *match->conditions);
    bool ok = (match && (match->document = json_deep_copy(conditions))) || error_no_memory(err);
    for (size_t i = 0; ok && match && i < count; i++)
        ok = read_condition(json_array_get(match->document, i), &match->conditions[match->count++], err);
    if (ok)
        return match;
    match_free(match);
    return NULL;
}

void match_free(struct match *match)
{
    if (!match)
        return;
    for (size_t i = 0; i < match->count; i++)
        free(match->conditions[i].tests);
    json_decref(match->document);
    free(match);
}

static bool any_test_holds(const struct condition *condition, const struct value *value)
{
    for (size_t i = 0; i < condition->test_count; i++)
        if (match_test(&condition->tests[i], value))
            return true;
    return false;
}

static struct probe header_probe(const struct condition *condition, const struct schema *schema, uint32_t header)
{
    struct value name;
    bool is_constant = header == HEADER_PROVIDER || header == HEADER_EVENT;
    if (is_constant && give_text(header == HEADER_EVENT ? schema->name : schema->provider, &name) &&
        any_test_holds(condition, &name))
        return (struct probe){.kind = PROBE_TRUE};
    return (struct probe){.kind = PROBE_HEADER, .index = header, .condition = condition};
}

static struct probe probe_for(const struct condition *condition, const struct schema *schema)
{
    for (uint32_t header = 0; !condition->is_payload && header < HEADER_FIELD_COUNT; header++)
        if (strcmp(condition->name, header_field_names[header]) == 0)
            return header_probe(condition, schema, header);

    int index = schema_find_field(schema, condition->name);
    if (index < 0)
        return (struct probe){.kind = PROBE_ABSENT, .condition = condition};
    const struct field *field = &schema->fields[index];
    bool is_signed = field->type == FIELD_INT;
    bool is_plain = (is_signed || (field->type == FIELD_UINT && !condition->has_negative)) &&
                    field->count.kind == EXTENT_NONE && field->offset_is_known &&
                    (field->place == PLACE_NEXT || field->place == PLACE_OFFSET);
    enum probe_kind kind = is_plain && condition->only_integers ? PROBE_INTEGER : PROBE_FIELD;
    return (struct probe){kind, (uint32_t)index, condition, field->offset, field->size, is_signed};
}

struct matcher *matcher_create(const struct match *match, const struct schema *schema)
{
    struct matcher *matcher = calloc(1, sizeof *matcher + match->count * sizeof *matcher->probes);
    for (size_t i = 0; matcher && i < match->count; i++) {
        struct probe probe = probe_for(&match->conditions[i], schema);
        if (probe.kind != PROBE_TRUE)
            matcher->probes[matcher->count++] = probe;
    }
    return matcher;
}

static bool probe_read(const struct probe *probe, const struct event *event, struct buffer *scratch, struct value *out)
{
    if (probe->kind == PROBE_HEADER)
        return event_header_field(event, (enum header_field)probe->index, scratch, out);
    return probe->kind != PROBE_ABSENT && event_field_at(event, probe->index, scratch, out);
}

static inline int64_t load_integer(const struct probe *probe, const uint8_t *at)
{
    switch (probe->size) {
    case sizeof(uint8_t):
        return probe->is_signed ? (int64_t)(int8_t)*at : (int64_t)*at;
    case sizeof(uint16_t):
        return probe->is_signed ? (int64_t)(int16_t)load_u16(at) : (int64_t)load_u16(at);
    case sizeof(uint32_t):
        return probe->is_signed ? (int64_t)(int32_t)load_u32(at) : (int64_t)load_u32(at);
    default:
        return (int64_t)load_u64(at);
    }
}

static bool decoded_value_holds(const struct probe *probe, const struct event *event, struct buffer *scratch)
{
    struct value value;
    return probe_read(probe, event, scratch, &value) && any_test_holds(probe->condition, &value);
}

static inline bool probe_holds(const struct probe *probe, const struct event *event, struct buffer *scratch)
{
    if (probe->kind != PROBE_INTEGER)
        return decoded_value_holds(probe, event, scratch);
    if ((uint64_t)probe->offset + probe->size > event->payload_size)
        return false;
    int64_t integer = load_integer(probe, event->payload + probe->offset);
    for (size_t i = 0; i < probe->condition->test_count; i++)
        if (probe->condition->tests[i].integer == integer)
            return true;
    return false;
}

bool matcher_accepts(const struct matcher *matcher, const struct event *event, struct buffer *scratch)
{
    for (size_t i = 0; i < matcher->count; i++)
        if (!probe_holds(&matcher->probes[i], event, scratch))
            return false;
    return true;
}

struct match_screen matcher_screen(const struct matcher *matcher)
{
    for (const struct probe *probe = matcher->probes; probe < matcher->probes + matcher->count; probe++)
        if (probe->kind == PROBE_INTEGER && probe->size >= sizeof(uint32_t) && probe->condition->test_count == 1 &&
            probe->offset < UINT16_MAX)
            return (struct match_screen){probe->offset + (uint32_t)sizeof(uint32_t),
                                         (uint32_t)probe->condition->tests[0].integer};
    return (struct match_screen){0};
}

void matcher_explain(const struct matcher *matcher, const struct event *event, struct buffer *scratch,
                     struct buffer *out)
{
    for (size_t i = 0; i < matcher->count; i++) {
        const struct probe *probe = &matcher->probes[i];
        if (probe_holds(probe, event, scratch))
            continue;
        struct value value;
        buffer_printf(out, "%s was ", probe->condition->name);
        if (probe_read(probe, event, scratch, &value))
            value_append_text(out, &value);
        else
            buffer_append_text(out, "missing");
        return;
    }
}
