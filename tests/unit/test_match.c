#include "support/check.h"

#include "base/array.h"
#include "event/match.h"
#include "lua/inbox.h"
#include "lua/wire.h"
#include <stdlib.h>

static const struct field point[] = {{.name = "x", .type = FIELD_INT, .size = 2}};
static const struct field fields[] = {
    {.name = "delta", .type = FIELD_INT, .size = 4},
    {.name = NULL, .type = FIELD_UINT, .size = 4},
    {.name = "address", .type = FIELD_UINT, .size = 8},
    {.name = "name", .type = FIELD_UTF16},
    {.name = "points", .type = FIELD_STRUCT, .count = {EXTENT_PREFIX16, 0}, .members = point, .member_count = 1},
    {.name = "code", .type = FIELD_UINT, .size = 2},
};
static const uint8_t payload[] = {0xfb, 0xff, 0xff, 0xff, 9, 9, 9, 9, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff,
                                  0xff, 'O',  0,    'k',  0, 0, 0, 2, 0,    1,    0,    2,    0,    0xf7, 1};

static struct event sample_event(void)
{
    struct error err;
    struct schema description = {.provider = "Acme", .name = "Done", .fields = fields, .field_count = COUNT_OF(fields)};
    struct schema *schema = schema_create(&description, &err);
    assert_ok(schema, err);
    return (struct event){
        .time = 5, schema, payload, sizeof payload, 7, EVENT_NO_ID, .pointer_size = 8, .process = "p"};
}

static bool accepts(const struct event *event, const char *name, const char *tests)
{
    struct error err;
    struct buffer scratch = {0};
    json_t *conditions = json_pack("[{ss so}]", "name", name, "any", json_loads(tests, 0, NULL));
    struct match *match = match_create(conditions, &err);
    assert_ok(match, err);
    struct matcher *matcher = matcher_create(match, event->schema);
    bool result = matcher_accepts(matcher, event, &scratch);
    free(matcher);
    match_free(match);
    json_decref(conditions);
    buffer_free(&scratch);
    return result;
}

static void check_sample(const struct event *event)
{
    assert_true(accepts(event, "delta", "[-5]"));
    assert_false(accepts(event, "delta", "[4294967291]"));
    assert_true(accepts(event, "delta", "[\"-?\"]"));
    assert_true(accepts(event, "address", "[\"0xffff*\"]"));
    assert_false(accepts(event, "address", "[0]"));
    assert_true(accepts(event, "name", "[\"ok\"]"));
    assert_false(accepts(event, "points", "[1, \"*\"]"));
    assert_true(accepts(event, "code", "[500, 503]"));
    assert_false(accepts(event, "code", "[503.5]"));
    assert_true(accepts(event, "pid", "[7]"));
    assert_false(accepts(event, "tid", "[\"*\"]"));
    assert_true(accepts(event, "process", "[\"P\"]"));
}

static void binary_fields_match_by_value(void **state)
{
    (void)state;
    struct event event = sample_event();
    check_sample(&event);
    event.payload_size--;
    assert_false(accepts(&event, "code", "[503, 247, \"*\"]"));
    schema_release(event.schema);
}

static void an_event_crosses_the_wire_unchanged(void **state)
{
    (void)state;
    struct error err;
    struct buffer type = {0}, packed = {0};
    struct event event = sample_event(), copy;
    struct guid related = {{1, 2, 3}};
    event.related = &related;
    wire_append_schema(&type, event.schema);
    wire_append_event(&packed, &event);
    for (size_t size = 0; size < type.size; size++) {
        struct cursor cut = cursor_over(type.data, size);
        assert_null(wire_read_schema(&cut, &err));
    }
    struct cursor whole = cursor_over(type.data, type.size);
    wire_view_event(packed.data, wire_read_schema(&whole, &err), &copy);
    check_sample(&copy);
    assert_null(copy.activity);
    assert_memory_equal(copy.related, &related, sizeof related);
    schema_release(copy.schema);
    schema_release(event.schema);
    buffer_free(&type);
    buffer_free(&packed);
}

static void malformed_matches_are_refused(void **state)
{
    (void)state;
    const char *texts[] = {"{}", "[{}]", "[{\"name\":\"a\"}]", "[{\"name\":\"a\",\"any\":[null]}]"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct error err;
        json_t *conditions = json_loads(texts[i], 0, NULL);
        assert_null(match_create(conditions, &err));
        assert_int_equal(err.cause, CAUSE_DAMAGED);
        json_decref(conditions);
    }
}

/* The model keeps each event's time by its number, and takes the earliest by searching. */
static void the_inbox_gives_events_in_stable_time_order(void **state)
{
    (void)state;
    enum { COUNT = 3000 };
    static int64_t times[COUNT];
    struct schema *schema = sample_event().schema;
    struct inbox inbox = {.horizon = 700};
    uint64_t seed = 1;
    for (uint32_t added = 0; added < COUNT || inbox_first(&inbox);) {
        if (added < COUNT && (!inbox_first(&inbox) || seeded_next(&seed) % 3)) {
            times[added] = (int64_t)(added / 4 + (seeded_next(&seed) % 5 ? 50 : seeded_next(&seed) % 100));
            assert_true(inbox_add(&inbox, times[added], schema, (const uint8_t *)&added, sizeof added));
            added++;
            continue;
        }
        uint32_t earliest = 0;
        for (uint32_t i = 1; i < added; i++)
            earliest = times[i] < times[earliest] ? i : earliest;
        assert_int_equal(load_u32(inbox_first(&inbox)->body), earliest);
        times[earliest] = INT64_MAX;
        inbox_drop_first(&inbox);
    }
    inbox_free(&inbox);
    assert_int_equal(schema->references, 1);
    schema_release(schema);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(binary_fields_match_by_value),
        cmocka_unit_test(an_event_crosses_the_wire_unchanged),
        cmocka_unit_test(malformed_matches_are_refused),
        cmocka_unit_test(the_inbox_gives_events_in_stable_time_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
