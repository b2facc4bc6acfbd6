#include "support/check.h"

#include "event/needs.h"

static int needs_create(void **state)
{
    static struct needs needs;
    *state = &needs;
    return 0;
}

static int needs_destroy(void **state)
{
    needs_free(*state);
    return 0;
}

static const struct provider_need *add(struct needs *needs, const char *spec)
{
    struct error err;
    assert_ok(needs_add_provider(needs, spec, false, &err), err);
    return &needs->providers[needs->provider_count - 1];
}

static void a_bare_name_asks_for_everything(void **state)
{
    const struct provider_need *provider = add(*state, "*Acme-Orders");
    assert_string_equal(provider->name, "Acme-Orders");
    assert_true(provider->keywords == UINT64_MAX);
    assert_int_equal(provider->level, 5);
    assert_null(provider->arguments);
}

static void the_runtime_gets_a_safe_mask_by_name_or_guid(void **state)
{
    const struct provider_need *provider = add(*state, "{E13C0D23-CCBC-4E12-931B-D9CC2EEE27E4}");
    assert_string_equal(provider->name, "Microsoft-Windows-DotNETRuntime");
    assert_int_equal(provider->keywords, 0x1C019);
    assert_int_equal(provider->level, 4);
    assert_ptr_equal(add(*state, "microsoft-windows-dotnetruntime:800000"), provider);
    assert_int_equal(provider->keywords, 0x81C019);
    assert_int_equal(add(*state, "System.Threading.Tasks.TplEventSource::5")->keywords, 0x83);
}

static void requests_for_one_provider_are_joined(void **state)
{
    add(*state, "A:0x1:Warning:EventCounterIntervalSec=5;FilterAndPayloadSpecs=\"x:-a;b\"");
    add(*state, "A:0x4:2:EventCounterIntervalSec=0.5;FilterAndPayloadSpecs=y;Other=1");
    const struct provider_need *provider = add(*state, "a:0:1:FilterAndPayloadSpecs=y;EventCounterIntervalSec=1");
    assert_int_equal(provider->keywords, 5);
    assert_int_equal(provider->level, 3);
    assert_string_equal(provider->arguments,
                        "EventCounterIntervalSec=500e-3;FilterAndPayloadSpecs=\"x:-a;b\ny\";Other=1");

    struct error err;
    assert_false(needs_add_provider(*state, "A:0:1:Other=2", false, &err));
    assert_contains(err.message, "Other is both \"1\" and \"2\"");
}

static void commas_divide_providers_but_not_arguments(void **state)
{
    struct needs *needs = *state;
    add(needs, "A, B:1:4:Metrics=x,y,C:2");
    assert_int_equal(needs->provider_count, 3);
    assert_string_equal(needs->providers[1].arguments, "Metrics=x,y");
    assert_string_equal(needs->providers[2].name, "C");
}

static void bad_specs_are_usage_errors(void **state)
{
    const char *const specs[] = {"",     ":1",     "Acme*",      "A/B",         "A:-2", "A:0x10000000000000000",
                                 "A:zz", "A:1:-1", "A:1:4:flag", "A:1:4:k=\"v", NULL};
    for (const char *const *spec = specs; *spec; spec++) {
        struct error err = {0};
        assert_false(needs_add_provider(*state, *spec, false, &err));
        assert_int_equal(err.cause, CAUSE_USAGE);
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, needs_create, needs_destroy)
    const struct CMUnitTest tests[] = {
        TEST(a_bare_name_asks_for_everything),      TEST(the_runtime_gets_a_safe_mask_by_name_or_guid),
        TEST(requests_for_one_provider_are_joined), TEST(commas_divide_providers_but_not_arguments),
        TEST(bad_specs_are_usage_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
