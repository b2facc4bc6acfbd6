#include "base/array.h"
#include "format/jsonl/line.h"
#include "format/time_queue.h"
#include "support/check.h"
#include <jansson.h>
#include <math.h>

#define HEADING "{\"time\":\"2026-01-02T03:04:05.000000000Z\",\"session\":\"user\",\"provider\":\"A\",\"event\":\"B\""

static void assert_rewritten(const char *line, const char *expected)
{
    struct jsonl_parser *parser = jsonl_parser_create();
    struct buffer out = {0}, scratch = {0};
    struct error err = {0};
    bool has_time = false;
    const struct event *event = jsonl_parse_line(parser, line, strlen(line), &has_time, &err);
    assert_ok(event && has_time, err);
    jsonl_append_event(&out, event, &scratch);
    assert_string_equal(buffer_text(&out), expected);
    buffer_free(&out);
    buffer_free(&scratch);
    jsonl_parser_free(parser);
}

static void test_every_key_survives(void **state)
{
    (void)state;
    const char *line = "{\"time\":\"2026-01-02T03:04:05.000000001Z\",\"session\":\"kernel\",\"provider\":\"A\","
                       "\"guid\":\"e13c0d23-ccbc-4e12-931b-d9cc2eee27e4\",\"event\":\"7\",\"id\":7,\"pid\":0,"
                       "\"tid\":4294967294,\"cpu\":3,\"process\":\"p\","
                       "\"activity\":\"00000011-0000-0000-0000-0000be4d9d59\","
                       "\"related_activity\":\"00000012-0000-0000-0000-0000be4d9d59\","
                       "\"fields\":{},\"raw\":\"00ff\",\"stack\":[\"0x0\",\"0xffffffff81000000\"]}";
    assert_rewritten(line, line);
}

static void test_numbers_keep_their_kind_and_their_digits(void **state)
{
    (void)state;
    assert_rewritten(HEADING ",\"fields\":{\"n\":[0,-1,9007199254740993,-9223372036854775808,9223372036854775807,"
                             "9223372036854775808,1e30,2.0,0.1,-1.5E-7]}}",
                     HEADING ",\"fields\":{\"n\":[0,-1,9007199254740993,-9223372036854775808,9223372036854775807,"
                             "\"0x8000000000000000\",1e+30,2.0,0.1,-1.5e-07]}}");
}

static void test_text_is_repaired_and_controls_are_escaped(void **state)
{
    (void)state;
    assert_rewritten(HEADING ",\"fields\":{\"s\":\"\\ud83d\\ude00 \\ud83d \\udc00 \xFF \\u001b\\u009b\x7F\\/\\\"\"}}",
                     HEADING ",\"fields\":{\"s\":\"\xF0\x9F\x98\x80 \xEF\xBF\xBD \xEF\xBF\xBD \xEF\xBF\xBD "
                             "\\u001b\\u009b\\u007f/\\\"\"}}");
}

static json_t *random_value(uint64_t *seed, int depth)
{
    static const char *const texts[] = {"", "a\"b\\c", "\xC3\xA9\xE2\x82\xAC\xF0\x9F\x98\x80", "\x01\n\t}],"};
    uint64_t bits = seeded_next(seed);
    double real;
    memcpy(&real, &bits, sizeof real);
    uint64_t kind = seeded_next(seed) % (depth < 4 ? 6 : 4);
    if (kind < 2)
        return kind == 0 && isfinite(real) ? json_real(real) : json_integer((int64_t)bits >> (bits & 63));
    if (kind < 4)
        return kind == 2 ? json_string(texts[bits % COUNT_OF(texts)]) : bits % 3 ? json_boolean(bits & 8) : json_null();
    json_t *items = kind == 4 ? json_array() : json_object();
    for (size_t i = 0; i < bits % COUNT_OF(texts); i++) {
        if (kind == 4)
            json_array_append_new(items, random_value(seed, depth + 1));
        else
            json_object_set_new(items, texts[i + 1], random_value(seed, depth + 1));
    }
    return items;
}

static void test_jansson_agrees_on_random_documents(void **state)
{
    (void)state;
    struct jsonl_parser *parser = jsonl_parser_create();
    struct buffer out = {0}, scratch = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        json_t *given =
            json_pack("{s{so} ss ss}", "fields", "x", random_value(&seed, 0), "event", "B", "provider", "A");
        char line[16384];
        size_t size = json_dumpb(given, line, sizeof line, round % 2 ? JSON_ENSURE_ASCII : JSON_COMPACT);
        struct error err = {0};
        bool has_time = true;
        const struct event *event = jsonl_parse_line(parser, line, size, &has_time, &err);
        assert_ok(event && !has_time, err);
        buffer_clear(&out);
        jsonl_append_fields(&out, event, &scratch);
        json_t *written = json_loads(buffer_text(&out), 0, NULL);
        assert_true(json_equal(written, json_object_get(given, "fields")));
        assert_null(jsonl_parse_line(parser, line, seeded_next(&seed) % size, &has_time, &err));
        assert_int_equal(err.cause, CAUSE_USAGE);
        json_decref(written);
        json_decref(given);
    }
    buffer_free(&out);
    buffer_free(&scratch);
    jsonl_parser_free(parser);
}

static void test_the_queue_orders_by_time_and_then_by_order(void **state)
{
    (void)state;
    struct time_queue queue = {0};
    uint64_t seed = 2;
    for (uint64_t i = 0; i < 1000; i++) {
        assert_true(time_queue_push(&queue, (struct timed_entry){(int64_t)(seeded_next(&seed) % 50), i, 0}));
        if (i % 7 == 0)
            time_queue_retime_first(&queue, (int64_t)(seeded_next(&seed) % 50));
    }
    for (struct timed_entry last = time_queue_pop(&queue), next; queue.count > 0; last = next) {
        next = time_queue_pop(&queue);
        assert_true(next.time > last.time || (next.time == last.time && next.order > last.order));
    }
    time_queue_free(&queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_key_survives),
        cmocka_unit_test(test_numbers_keep_their_kind_and_their_digits),
        cmocka_unit_test(test_text_is_repaired_and_controls_are_escaped),
        cmocka_unit_test(test_jansson_agrees_on_random_documents),
        cmocka_unit_test(test_the_queue_orders_by_time_and_then_by_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
