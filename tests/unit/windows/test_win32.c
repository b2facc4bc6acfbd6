#include "support/check.h"

#include "base/array.h"
#include "base/text.h"
#include "os/platform.h"
#include "os/process.h"
#include "os/windows/security.h"
#include "session/etw/provider_guid.h"
#include <shellapi.h>
#include <stdlib.h>
#include <wchar.h>

static void names_hash_to_the_guids_of_real_traces(void **state)
{
    (void)state;
    static const char *const known[][2] = {
        {"PerfView", "a8a71ac1-040f-54a2-07ca-00a89b5ab761"},
        {"mysource", "a61ea624-4944-55fc-c2a8-37838829438d"},
        {"Microsoft-Diagnostics-DiagnosticSource", "adb401e1-5296-51f8-c125-5fda75826144"},
        {"System.Threading.Tasks.TplEventSource", "2e5dba47-a3d2-4d16-8ee0-6671ffdcd7b5"},
        {"microsoft-windows-dotnetruntime", "e13c0d23-ccbc-4e12-931b-d9cc2eee27e4"},
        {"{A8A71AC1-040F-54A2-07CA-00A89B5AB761}", "a8a71ac1-040f-54a2-07ca-00a89b5ab761"},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        struct provider_identity identity;
        struct error err;
        assert_ok(provider_identify(&(struct provider_directory){0}, known[i][0], &identity, &err), err);
        assert_string_equal(guid_text(&identity.guid).text, known[i][1]);
    }
}

static void any_argument_survives_the_command_line(void **state)
{
    (void)state;
    uint64_t seed = 5;
    for (int round = 0; round < 2000; round++) {
        char program[] = "program", first[8] = {0}, second[8] = {0};
        char *argv[] = {program, first, second, NULL};
        for (int word = 1; word <= 2; word++)
            for (size_t i = 0, length = seeded_next(&seed) % sizeof first; i < length; i++)
                argv[word][i] = "a \t\"\\\\"[seeded_next(&seed) % 6];
        wchar_t *line = command_line_make(argv);
        int count = 0;
        wchar_t **words = CommandLineToArgvW(line, &count);
        assert_int_equal(count, 3);
        for (int word = 0; word < count; word++) {
            char *text = text_from_wide(words[word]);
            assert_string_equal(text, argv[word]);
            free(text);
        }
        LocalFree(words);
        free(line);
    }
}

static void only_long_paths_get_the_prefix(void **state)
{
    (void)state;
    assert_string_equal(path_for_system("C:\\short"), "C:\\short");
    char *drive = text_format("C:/a/../%0300d", 0), *share = text_format("\\\\host\\share\\%0300d", 0);
    const char *first = path_for_system(drive), *second = path_for_system(share);
    assert_true(text_starts_with(first, "\\\\?\\C:\\000"));
    assert_true(text_starts_with(second, "\\\\?\\UNC\\host\\share\\000"));
    free(drive);
    free(share);
}

static void a_restricted_token_is_no_administrator(void **state)
{
    (void)state;
    if (!platform_is_privileged())
        skip_because("it needs an elevated prompt");
    struct confinement tokens;
    struct error err;
    assert_ok(confinement_make(false, &tokens, &err), err);
    assert_true(ImpersonateLoggedOnUser(tokens.starting));
    bool is_privileged = platform_is_privileged();
    RevertToSelf();
    confinement_free(&tokens);
    assert_false(is_privileged);
}

static void a_process_is_described(void **state)
{
    (void)state;
    struct process_info self;
    struct process_usage usage;
    assert_true(process_describe(GetCurrentProcessId(), &self));
    assert_string_equal(self.name, "test_win32");
    assert_false(self.has_ended || self.is_kernel);
    assert_true(process_measure(self.pid, &usage));
    assert_true(usage.threads >= 1);
    assert_false(process_describe(0x7FFFFFF0, &self));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_hash_to_the_guids_of_real_traces),
        cmocka_unit_test(any_argument_survives_the_command_line),
        cmocka_unit_test(only_long_paths_get_the_prefix),
        cmocka_unit_test(a_restricted_token_is_no_administrator),
        cmocka_unit_test(a_process_is_described),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
