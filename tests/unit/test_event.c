#include "base/array.h"
#include "base/unicode.h"
#include "event/builder.h"
#include "event/coverage.h"
#include "os/process.h"
#include "support/check.h"
#include <stdlib.h>

static struct schema *schema_of(const struct field *fields, size_t count)
{
    struct error err;
    struct schema *schema = schema_create(
        &(struct schema){.provider = "P", .name = "E", .fields = fields, .field_count = (uint32_t)count}, &err);
    assert_ok(schema, err);
    return schema;
}

/* Reads the fields both in turn and one by one, which must agree. */
static char *describe(const struct event *event)
{
    struct buffer walked = {0}, picked = {0}, scratch = {0};
    struct value value;
    const char *name;
    for (struct value_walk walk = event_fields(event); value_next(&walk, &name, &scratch, &value);) {
        buffer_printf(&walked, "%s=", name);
        value_append_text(&walked, &value);
        buffer_append_text(&walked, ";");
        assert_true(event_field(event, name, &scratch, &value));
        buffer_printf(&picked, "%s=", name);
        value_append_text(&picked, &value);
        buffer_append_text(&picked, ";");
    }
    assert_string_equal(buffer_text(&walked), buffer_text(&picked));
    buffer_free(&picked);
    buffer_free(&scratch);
    return buffer_take(&walked);
}

/* Also reads each shorter payload from an exact allocation, so that a sanitizer sees any overrun. */
static void assert_reads_as(const struct field *fields, size_t count, const char *payload, size_t size,
                            const char *expected)
{
    struct event event = {.schema = schema_of(fields, count), .pointer_size = 4};
    for (size_t cut = 0; cut <= size; cut++) {
        uint8_t *exact = malloc(cut + !cut);
        event.payload = memcpy(exact, payload, cut);
        event.payload_size = (uint32_t)cut;
        char *text = describe(&event);
        if (cut == size)
            assert_string_equal(text, expected);
        free(text);
        free(exact);
    }
    schema_release(event.schema);
}
#define ASSERT_READS_AS(fields, payload, expected)                                                                     \
    assert_reads_as(fields, COUNT_OF(fields), payload, sizeof(payload) - 1, expected)

static void scalars_read_at_their_sizes(void **state)
{
    (void)state;
    static const struct field fields[] = {
        {.name = "i", .type = FIELD_INT, .size = 2},
        {.name = "big", .type = FIELD_UINT, .size = 8},
        {.type = FIELD_UINT, .size = 1},
        {.name = "f", .type = FIELD_FLOAT, .size = 4},
        {.name = "p", .type = FIELD_POINTER},
        {.name = "b", .type = FIELD_BOOL, .size = 1},
        {.name = "port", .type = FIELD_PORT},
        {.name = "ip", .type = FIELD_IPV6},
        {.name = "when", .type = FIELD_FILETIME},
    };
    ASSERT_READS_AS(
        fields,
        "\xFE\xFF"
        "\0\0\0\0\0\0\0\x80"
        "\x09"
        "\xCD\xCC\xCC\x3D"
        "\x10\0\0\0"
        "\x01"
        "\x01\xBB"
        "\xFE\x80\0\0\0\0\0\0\0\0\0\0\0\0\0\x01"
        "\0\0\0\0\0\0\0\0",
        "i=-2;big=0x8000000000000000;f=0.1;p=0x10;b=true;port=443;ip=fe80::1;when=1601-01-01T00:00:00.000000000Z;");
}

static void text_lists_and_structs_follow_their_extents(void **state)
{
    (void)state;
    static const struct field pair[] = {{.name = "k", .type = FIELD_UTF8},
                                        {.name = "v", .type = FIELD_UINT, .size = 1}};
    static const struct field fields[] = {
        {.name = "n", .type = FIELD_UINT, .size = 1},
        {.name = "wide", .type = FIELD_UTF16},
        {.name = "blob", .type = FIELD_BYTES, .length = {EXTENT_FIELD, 0}},
        {.name = "pairs", .type = FIELD_STRUCT, .members = pair, .member_count = 2, .count = {EXTENT_PREFIX16, 0}},
        {.name = "rest", .type = FIELD_INT, .size = 2, .count = {EXTENT_REST, 0}},
    };
    ASSERT_READS_AS(fields,
                    "\x02"
                    "h\0\xE9\0\0\0"
                    "\xAB\xCD"
                    "\x02\0"
                    "a\0\x01"
                    "\xFF\0\x02"
                    "\x05\0\x06\0",
                    "n=2;wide=h\xC3\xA9;blob=abcd;pairs=[{k=a, v=1}, {k=\xEF\xBF\xBD, v=2}];rest=[5, 6];");
}

static void wide_text_reads_whole_at_every_length(void **state)
{
    (void)state;
    static const struct field fields[] = {{.name = "s", .type = FIELD_UTF16},
                                          {.name = "n", .type = FIELD_UINT, .size = 1}};
    static const char *const endings[] = {"", "\xC4\x80", "\xF0\x9F\x98\x80z"};
    for (size_t round = 0; round < 14 * COUNT_OF(endings); round++) {
        struct buffer text = {0}, payload = {0}, expected = {0};
        buffer_printf(&text, "%.*s%s", (int)(round / COUNT_OF(endings)), "abcdefghijklm",
                      endings[round % COUNT_OF(endings)]);
        utf16_append_from_utf8(&payload, buffer_text(&text));
        buffer_append(&payload, "\0\0\x07", 3);
        buffer_printf(&expected, "s=%s;n=7;", buffer_text(&text));
        assert_reads_as(fields, COUNT_OF(fields), (const char *)payload.data, payload.size, buffer_text(&expected));
        buffer_free(&text);
        buffer_free(&payload);
        buffer_free(&expected);
    }
}

static void texts_are_found_at_any_depth_and_in_any_encoding(void **state)
{
    (void)state;
    static const struct field pair[] = {{.name = "k", .type = FIELD_UTF8},
                                        {.name = "v", .type = FIELD_UTF16, .length = {EXTENT_PREFIX16, 0}}};
    static const struct field fields[] = {
        {.name = "n", .type = FIELD_UINT, .size = 1},
        {.name = "pairs", .type = FIELD_STRUCT, .members = pair, .member_count = 2, .count = {EXTENT_FIELD, 0}},
    };
    static const char payload[] = "\x02"
                                  "a\0\x04\0o\0k\0"
                                  "b\0\x02\0\xE9\0";
    struct event event = {.schema = schema_of(fields, COUNT_OF(fields)),
                          .payload = (const uint8_t *)payload,
                          .payload_size = sizeof payload - 1};
    struct stored_text texts[5];
    assert_int_equal(event_texts(&event, texts, 3), 3);
    assert_int_equal(event_texts(&event, texts, COUNT_OF(texts)), 4);
    assert_true(STORED_TEXT_IS(&texts[0], "a") && STORED_TEXT_IS(&texts[1], "ok"));
    assert_false(STORED_TEXT_IS(&texts[1], "o") || STORED_TEXT_IS(&texts[2], "a"));
    assert_string_equal(texts[3].name, "v");
    struct buffer scratch = {0};
    struct value value;
    assert_true(stored_text_read(&texts[3], &scratch, &value));
    assert_int_equal(value.text.size, 2);
    assert_memory_equal(value.text.data, "\xC3\xA9", 2);
    event.payload_size--;
    assert_int_equal(event_texts(&event, texts, COUNT_OF(texts)), 0);
    buffer_free(&scratch);
    schema_release(event.schema);
}

static void a_flat_payload_is_skimmed_as_it_would_be_walked(void **state)
{
    (void)state;
    static const struct field pair[] = {{.name = "k", .type = FIELD_UTF16}, {.name = "v", .type = FIELD_UTF16}};
    static const struct field fields[] = {
        {.name = "s", .type = FIELD_UTF16},
        {.name = "n", .type = FIELD_UINT, .size = 1},
        {.name = "pairs", .type = FIELD_STRUCT, .members = pair, .member_count = 2, .count = {EXTENT_PREFIX16, 0}},
        {.name = "last", .type = FIELD_UTF16},
    };
    struct schema *flat = schema_of(fields, COUNT_OF(fields)), *walked = schema_of(fields, COUNT_OF(fields));
    assert_true(flat->is_flat);
    walked->is_flat = false;
    size_t with_pairs = 0, refused = 0;
    for (uint64_t seed = 1, round = 0; round < 20000; round++) {
        uint32_t size = (uint32_t)(1 + seeded_next(&seed) % 40);
        uint8_t *payload = malloc(size);
        for (uint32_t i = 0; i < size; i++)
            payload[i] = seeded_next(&seed) % 3 ? 0 : (uint8_t)(1 + seeded_next(&seed) % 2);
        struct event quick = {.schema = flat, .payload = payload, .payload_size = size}, slow = quick;
        slow.schema = walked;
        size_t quick_size = 0, slow_size = 0;
        bool fits = event_measure(&slow, &slow_size);
        assert_int_equal(event_measure(&quick, &quick_size), fits);
        assert_true(!fits || quick_size == slow_size);
        struct stored_text found[5], wanted[5];
        size_t count = event_texts(&slow, wanted, COUNT_OF(wanted));
        assert_int_equal(event_texts(&quick, found, COUNT_OF(found)), count);
        for (size_t i = 0; i < count; i++) {
            assert_string_equal(found[i].name, wanted[i].name);
            assert_true(found[i].at == wanted[i].at && found[i].size == wanted[i].size);
        }
        with_pairs += count > 2;
        refused += !fits;
        free(payload);
    }
    assert_true(with_pairs > 100 && refused > 100);
    schema_release(flat);
    schema_release(walked);
}

static void located_fields_are_found_by_their_offsets(void **state)
{
    (void)state;
    static const struct field fields[] = {
        {.name = "path", .type = FIELD_UTF8, .length = {EXTENT_REST, 0}, .place = PLACE_DATA_LOC, .offset = 2},
        {.name = "near", .type = FIELD_UTF8, .length = {EXTENT_REST, 0}, .place = PLACE_REL_LOC, .offset = 6},
        {.name = "first", .type = FIELD_UINT, .size = 2, .place = PLACE_OFFSET, .offset = 0},
    };
    ASSERT_READS_AS(fields,
                    "\x07\0"
                    "\x0A\0\x03\0"
                    "\x03\0\x02\0"
                    "/a\0"
                    "z\0",
                    "path=/a;near=z;first=7;");
}

static void a_list_of_empty_items_is_refused_at_once(void **state)
{
    (void)state;
    static const struct field fields[] = {{.name = "x", .type = FIELD_STRUCT, .count = {EXTENT_PREFIX32, 0}}};
    ASSERT_READS_AS(fields, "\xF0\xFF\xFF\xFF", "");
}

static void impossible_layouts_are_refused(void **state)
{
    (void)state;
    struct field endless = {.name = "x", .type = FIELD_STRUCT, .member_count = 1};
    endless.members = &endless;
    const struct field bad[] = {
        endless,
        {.name = "x", .type = FIELD_INT, .size = 3},
        {.name = "x", .type = FIELD_BYTES, .length = {EXTENT_FIELD, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct error err;
        assert_null(
            schema_create(&(struct schema){.provider = "P", .name = "E", .fields = &bad[i], .field_count = 1}, &err));
        assert_int_equal(err.cause, CAUSE_DAMAGED);
    }
}

static void built_events_read_back_and_share_schemas(void **state)
{
    (void)state;
    struct event_builder builder = {0};
    uint64_t serials[2];
    for (int round = 0; round < 2; round++) {
        builder_begin(&builder, "Acme", "Order/Placed");
        builder_int(&builder, "id", round);
        builder_open_map(&builder, "to");
        builder_open_list(&builder, "tags");
        builder_text(&builder, NULL, "a");
        builder_null(&builder, NULL);
        builder_close(&builder);
        builder_close(&builder);
        builder_float(&builder, "ms", 2.5);
        const struct event *event = builder_finish(&builder, 0, NULL);
        char *text = describe(event);
        assert_contains(text, ";to={tags=[a, null]};ms=2.5;");
        free(text);
        int64_t id = -1;
        assert_true(event_integer(event, "id", &id));
        assert_int_equal(id, round);
        assert_true(schema_is_named(event->schema, "acme/order/*"));
        assert_false(schema_is_named(event->schema, "Acme/Order"));
        serials[round] = event->schema->serial;
    }
    assert_int_equal(serials[0], serials[1]);
    builder_free(&builder);
}

static void coverage_is_complete_from_the_latest_wrap(void **state)
{
    (void)state;
    struct coverage total = {0};
    coverage_merge(&total, &(struct coverage){.present = true, .first = 50, .last = 60, .events = 1});
    coverage_merge(&total, &(struct coverage){.present = true, .first = 10, .last = 90, .events = 1});
    assert_int_equal(total.first, 10);
    coverage_merge(&total, &(struct coverage){.present = true, .wrapped = true, .first = 30, .last = 70, .events = 1});
    assert_true(total.wrapped && total.first == 30 && total.last == 90 && total.events == 3);
}

static void dotnet_programs_are_named_by_their_assembly(void **state)
{
    (void)state;
#define CASE(program, arguments, name)                                                                                 \
    {                                                                                                                  \
        program, arguments, sizeof(arguments), name                                                                    \
    }
    static const struct {
        const char *program, *arguments;
        size_t size;
        const char *name;
    } cases[] = {
        CASE("/usr/bin/dotnet", "/srv/Orders.dll\0--urls", "Orders"),
        CASE("dotnet", "exec\0--depsfile\0a.dll\0My.App.DLL", "My.App"),
        CASE("C:\\dotnet\\dotnet.exe", "build\0x.dll", "dotnet"),
        CASE("C:\\inetsrv\\w3wp.EXE", "x.dll", "w3wp"),
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char name[PROCESS_NAME_CAPACITY];
        process_name_from_command(cases[i].program, cases[i].arguments, cases[i].size, name);
        assert_string_equal(name, cases[i].name);
    }
}

static void a_lagging_process_stays_apart_however_many_there_are(void **state)
{
    (void)state;
    enum { COUNT = 2 * MAX_PROCESS_PROOFS, LAGGED = 5 };
    for (uint32_t laggard = 1; laggard <= COUNT; laggard++) {
        struct progress progress = {.proven = 1000, .likely = 1000};
        for (uint32_t pid = 1; pid <= COUNT; pid++)
            progress_add_proof(&progress, pid, pid == laggard ? LAGGED : 100 + pid);
        assert_int_equal(proof_for(EVENT_NO_ID, progress.proven, &progress.apart), LAGGED);
        for (uint32_t pid = 1; pid <= COUNT; pid++)
            assert_in_range(proof_for(pid, progress.proven, &progress.apart), pid == laggard ? LAGGED : 101,
                            pid == laggard ? LAGGED : 100 + pid);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scalars_read_at_their_sizes),
        cmocka_unit_test(text_lists_and_structs_follow_their_extents),
        cmocka_unit_test(wide_text_reads_whole_at_every_length),
        cmocka_unit_test(texts_are_found_at_any_depth_and_in_any_encoding),
        cmocka_unit_test(a_flat_payload_is_skimmed_as_it_would_be_walked),
        cmocka_unit_test(located_fields_are_found_by_their_offsets),
        cmocka_unit_test(a_list_of_empty_items_is_refused_at_once),
        cmocka_unit_test(impossible_layouts_are_refused),
        cmocka_unit_test(built_events_read_back_and_share_schemas),
        cmocka_unit_test(coverage_is_complete_from_the_latest_wrap),
        cmocka_unit_test(a_lagging_process_stays_apart_however_many_there_are),
        cmocka_unit_test(dotnet_programs_are_named_by_their_assembly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
