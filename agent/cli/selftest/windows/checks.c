#include "cli/selftest/windows/bench.h"
#include "cli/selftest/windows/provider.h"
#include "os/platform.h"
#include <stdlib.h>

static const struct selftest_source provider_source = {
    .session = SESSION_USER,
    .event = TEST_PROVIDER "/Tick",
    .field = "Text",
    .event_size = TEST_EVENT_SIZE,
    .names_process = true,
    .write = test_provider_write,
};

static struct etw_profile *make_profile(const struct selftest *test, struct error *err)
{
    struct string_list overrides = {0};
    struct settings settings = {0};
    struct needs needs = {0};
    struct etw_profile *profile = NULL;
    bool listed = string_list_addf(&overrides, "agent.dir=%s", test->folder) &&
                  string_list_add(&overrides, "user.size=" SELFTEST_RING_SIZE) &&
                  string_list_addf(&overrides, "kernel.enabled=%s", platform_is_privileged() ? "yes" : "no");
    if ((listed || error_no_memory(err)) && settings_load(&(struct settings_input){NULL, &overrides}, &settings, err) &&
        needs_add_provider(&needs, TEST_PROVIDER, false, err)) {
        struct session_plan plan = session_plan_make(&settings, &needs, false);
        profile = profile_make(&plan, &(struct provider_directory){0}, err);
    }
    needs_free(&needs);
    settings_free(&settings);
    string_list_free(&overrides);
    return profile;
}

void selftest_run_checks(struct selftest *test)
{
    struct error err;
    struct etw_profile *profile = etw_check_working(&err) ? make_profile(test, &err) : NULL;
    if (profile && test_provider_register(&err)) {
        selftest_whole_path(test, &provider_source);
        bench_test_assumptions(test, profile);
        test_provider_unregister();
    } else {
        selftest_report(test, "ETW", VERDICT_FAIL, "%s", err.message);
    }
    free(profile);
}
