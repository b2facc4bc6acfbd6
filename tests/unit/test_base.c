#include "base/array.h"
#include "base/encoding.h"
#include "base/guid.h"
#include "base/id_map.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/unicode.h"
#include "base/units.h"
#include "support/check.h"
#include <stdlib.h>

static void durations_and_sizes_read_as_people_write_them(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t value;
    } durations[] = {
        {"0", 0},
        {"200ms", 200 * MILLISECOND},
        {" 1.5 S ", 1500 * MILLISECOND},
        {"5m", 5 * MINUTE},
        {"14 days", 14 * DAY},
        {".25s", 250 * MILLISECOND},
        {"0.1s", 100 * MILLISECOND},
        {"7\xC2\xA0ns", 7},
    };
    struct error err;
    for (size_t i = 0; i < COUNT_OF(durations); i++) {
        int64_t value = -1;
        assert_ok(duration_parse(durations[i].text, &value, &err), err);
        assert_int_equal(value, durations[i].value);
    }
    uint64_t size;
    assert_ok(size_parse("64 mb", &size, &err), err);
    assert_int_equal(size, 64 * MEGABYTE);
    assert_ok(size_parse("1.5GB", &size, &err), err);
    assert_int_equal(size, 1536 * MEGABYTE);
}

static void bad_amounts_name_their_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"5", "no unit"},
        {"-1s", "negative"},
        {"1,5s", "comma"},
        {"5 parsecs", "unknown unit"},
        {"5*", "unknown unit"},
        {"", "number"},
        {"99999999999999999999999d", "too large"},
        {"5s 3ms", "unknown unit"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        int64_t value;
        assert_false(duration_parse(cases[i][0], &value, &err));
        assert_int_equal(err.cause, CAUSE_USAGE);
        assert_contains(err.message, cases[i][1]);
    }
}

static void rates_and_amounts_print_plainly(void **state)
{
    (void)state;
    struct rate rate;
    assert_true(rate_parse("3 / 5m", &rate, NULL));
    assert_string_equal(rate_text(rate).text, "3/5m");
    assert_true(rate_parse("10/Day", &rate, NULL));
    assert_string_equal(rate_text(rate).text, "10/day");
    assert_true(rate_parse("unlimited", &rate, NULL));
    assert_int_equal(rate.count, 0);
    assert_false(rate_parse("10", &rate, NULL));
    assert_false(rate_parse("10/0", &rate, NULL));
    assert_string_equal(duration_text(1740 * MILLISECOND).text, "1.74s");
    assert_string_equal(duration_text(90 * SECOND).text, "90s");
    assert_string_equal(duration_text(100 * MILLISECOND).text, "100ms");
    assert_string_equal(size_text(1536 * MEGABYTE).text, "1.5GB");
    assert_string_equal(count_text(81204).text, "81,204");
}

static void timestamps_match_known_dates_and_round_trip(void **state)
{
    (void)state;
    assert_string_equal(timestamp_text(INT64_C(1709210096000000001)).text, "2024-02-29T12:34:56.000000001Z");
    assert_string_equal(timestamp_text(-1).text, "1969-12-31T23:59:59.999999999Z");
    assert_int_equal(timestamp_to_calendar(0).weekday, 4);
    int64_t time;
    assert_true(timestamp_parse("2024-02-29 14:34:56+02:00", &time, NULL));
    assert_int_equal(time, 1709210096 * SECOND);
    assert_false(timestamp_parse("2023-02-29", &time, NULL));
    assert_false(timestamp_parse("01/02/2024", &time, NULL));
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        int64_t original = (int64_t)seeded_next(&seed) / 2;
        assert_true(timestamp_parse(timestamp_text(original).text, &time, NULL));
        assert_int_equal(time, original);
    }
}

static bool naive_glob(const char *pattern, const char *text)
{
    if (*pattern == '*')
        return naive_glob(pattern + 1, text) || (*text && naive_glob(pattern, text + 1));
    if (!*pattern || !*text)
        return !*pattern && !*text;
    return (*pattern == '?' || (*pattern | 0x20) == (*text | 0x20)) && naive_glob(pattern + 1, text + 1);
}

static void globs_agree_with_a_naive_matcher(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < 50000; round++) {
        char pattern[8] = {0}, text[8] = {0};
        for (uint64_t i = seeded_next(&seed) % 7; i-- > 0;)
            pattern[i] = "aB*?"[seeded_next(&seed) % 4];
        for (uint64_t i = seeded_next(&seed) % 7; i-- > 0;)
            text[i] = "Ab/"[seeded_next(&seed) % 3];
        assert_int_equal(glob_match(pattern, text), naive_glob(pattern, text));
    }
    assert_true(glob_match("caf?", "CAF\xC3\x89"));
    assert_true(text_same("caf\xC3\xA9", "CAF\xC3\x89"));
    assert_true(text_same("\u1EA0\u0531\u0490\u03A3", "\u1EA1\u0561\u0491\u03C2"));
    assert_false(text_same("\u0130\u00E9", "\u0130e"));
}

static void only_near_names_are_suggested(void **state)
{
    (void)state;
    struct suggestion slip = {.wanted = "colodwn"}, stranger = {.wanted = "zebra"};
    static const char *const names[] = {"after", "cooldown", "max"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        suggestion_offer(&slip, names[i]);
        suggestion_offer(&stranger, names[i]);
    }
    assert_string_equal(slip.best, "cooldown");
    assert_null(stranger.best);
}

static void saved_text_decodes_to_the_same_lines(void **state)
{
    (void)state;
#define BYTES(literal)                                                                                                 \
    {                                                                                                                  \
        literal, sizeof(literal) - 1                                                                                   \
    }
    static const struct {
        const char *bytes;
        size_t size;
    } files[] = {
        BYTES("a\xC3\xA9\nb"),
        BYTES("\xEF\xBB\xBF"
              "a\xC3\xA9\r\nb"),
        BYTES("a\xC3\xA9\rb"),
        BYTES("a\xC3\xA9\r\r\nb"),
        BYTES("\xFF\xFE"
              "a\0\xE9\0\r\0\n\0b\0"),
        BYTES("\xFE\xFF\0a\0\xE9\0\n\0b"),
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct buffer text = {0};
        assert_true(text_decode_file(files[i].bytes, files[i].size, &text, NULL));
        assert_string_equal(buffer_text(&text), "a\xC3\xA9\nb");
        buffer_free(&text);
    }
}

static void half_a_character_is_replaced_and_refused(void **state)
{
    (void)state;
    static const uint8_t halves[] = {'a', 0, 0x3D, 0xD8, 'b', 0, 0x3D, 0xD8, 0x00, 0xDE, 0x00, 0xDE, 'c'};
    struct buffer file = {0}, event = {0};
    struct error err;
    assert_false(text_decode(ENCODING_UTF16_LE, halves, sizeof halves, &file, &err));
    assert_contains(err.message, "half a character; save it as UTF-8");
    assert_string_equal(buffer_text(&file), "a\uFFFDb\U0001F600\uFFFD\uFFFD");
    utf8_append_from_utf16(&event, halves, sizeof halves / 2);
    assert_string_equal(buffer_text(&event), "a\uFFFDb\U0001F600\uFFFD");
    buffer_free(&file);
    buffer_free(&event);
}

static void printable_text_cannot_steer_a_terminal(void **state)
{
    (void)state;
    struct buffer text = {0};
    const char hostile[] = "\x1B]0;x\a\n\xC2\x9B\xFF\xE2\x80\xA8\xC3\xA9";
    utf8_append_printable(&text, hostile, sizeof hostile - 1);
    assert_string_equal(buffer_text(&text), "\\x1b]0;x\\x07\\n\\u009b\xEF\xBF\xBD\\u2028\xC3\xA9");
    buffer_free(&text);
}

static bool is_odd(void *value, void *visits)
{
    ++*(size_t *)visits;
    return *(int *)value % 2;
}

static void id_map_agrees_with_an_array(void **state)
{
    (void)state;
    enum { KEYS = 300 };
    int values[KEYS];
    bool present[KEYS] = {0};
    struct id_map map = {0};
    uint64_t seed = 3;
    for (int round = 1; round <= 50000; round++) {
        uint64_t key = seeded_next(&seed) % KEYS;
        values[key] = (int)key;
        assert_ptr_equal(id_map_get(&map, key << 20), present[key] ? &values[key] : NULL);
        present[key] = seeded_next(&seed) % 3;
        if (present[key])
            assert_true(id_map_put(&map, key << 20, &values[key]));
        else
            id_map_remove(&map, key << 20);
        if (round % 1000 == 0) {
            size_t visits = 0, count = map.count;
            id_map_sweep(&map, is_odd, &visits);
            assert_int_equal(visits, count);
            for (int odd = 1; odd < KEYS; odd += 2)
                present[odd] = false;
        }
    }
    id_map_free(&map, NULL);
}

static void guids_are_in_windows_byte_order(void **state)
{
    (void)state;
    struct guid guid;
    assert_true(guid_parse("{E13C0D23-CCBC-4E12-931B-D9CC2EEE27E4}", &guid));
    assert_memory_equal(guid.bytes, "\x23\x0d\x3c\xe1\xbc\xcc\x12\x4e\x93\x1b", 10);
    assert_string_equal(guid_text(&guid).text, "e13c0d23-ccbc-4e12-931b-d9cc2eee27e4");
    assert_false(guid_parse("e13c0d23-ccbc-4e12-931b-d9cc2eee27eg", &guid));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_and_sizes_read_as_people_write_them),
        cmocka_unit_test(bad_amounts_name_their_cause),
        cmocka_unit_test(rates_and_amounts_print_plainly),
        cmocka_unit_test(timestamps_match_known_dates_and_round_trip),
        cmocka_unit_test(globs_agree_with_a_naive_matcher),
        cmocka_unit_test(only_near_names_are_suggested),
        cmocka_unit_test(saved_text_decodes_to_the_same_lines),
        cmocka_unit_test(half_a_character_is_replaced_and_refused),
        cmocka_unit_test(printable_text_cannot_steer_a_terminal),
        cmocka_unit_test(id_map_agrees_with_an_array),
        cmocka_unit_test(guids_are_in_windows_byte_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
