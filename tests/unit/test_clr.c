#include "event/value.h"
#include "format/clr/layouts.h"
#include "support/check.h"

static struct schema *describe(const char *provider, uint32_t id, uint32_t version)
{
    struct schema description = {.provider = provider, .id = (int32_t)id};
    if (!clr_describe(provider, id, version, &description))
        return NULL;
    struct error err;
    struct schema *schema = schema_create(&description, &err);
    assert_ok(schema, err);
    return schema;
}

static void every_layout_is_a_sound_schema(void **state)
{
    (void)state;
    size_t known = 0;
    for (uint32_t id = 0; id < 400; id++)
        for (uint32_t version = 0; version < 8; version++) {
            struct schema *runtime = describe(CLR_PROVIDER, id, version);
            known += runtime != NULL;
            schema_release(runtime);
            schema_release(describe(CLR_RUNDOWN_PROVIDER, id, version));
        }
    assert_true(known > 500);
    assert_null(describe("Acme-Orders", 1, 1));
}

static void a_version_has_its_own_fields_or_the_newest_known(void **state)
{
    (void)state;
    static const struct {
        uint32_t version, count;
        const char *second;
    } cases[] = {{0, 2, "Reason"}, {1, 5, "Depth"}, {2, 6, "Depth"}, {200, 6, "Depth"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct schema *schema = describe(CLR_PROVIDER, 1, cases[i].version);
        assert_string_equal(schema->name, "GCStart");
        assert_int_equal(schema->field_count, cases[i].count);
        assert_string_equal(schema->fields[1].name, cases[i].second);
        schema_release(schema);
    }
}

static void providers_are_known_by_guid(void **state)
{
    (void)state;
    struct guid guid;
    assert_true(guid_parse("e13c0d23-ccbc-4e12-931b-d9cc2eee27e4", &guid));
    assert_string_equal(clr_provider_name(&guid), CLR_PROVIDER);
    assert_true(guid_parse("a669021c-c450-4609-a035-5af59af4df18", &guid));
    assert_string_equal(clr_provider_name(&guid), CLR_RUNDOWN_PROVIDER);
    guid.bytes[15]++;
    assert_null(clr_provider_name(&guid));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_is_a_sound_schema),
        cmocka_unit_test(a_version_has_its_own_fields_or_the_newest_known),
        cmocka_unit_test(providers_are_known_by_guid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
