/* Files that another program has open, which on Windows limits what everyone else may do with them. */
#include "os/windows/win32.h"

#include "support/check.h"

#include "base/units.h"
#include "os/platform.h"
#include "snapshot/contents.h"
#include "source/probes.h"
#include <stdlib.h>

static char *new_file(const char *folder, const char *name)
{
    struct error err;
    char *path = path_join(folder, name);
    assert_ok(file_write_whole(path, "old\n", 4, &err), err);
    return path;
}

static HANDLE hold(const char *path, DWORD access, DWORD sharing)
{
    wchar_t *wide = wide_from_path(path);
    HANDLE file = CreateFileW(wide, access, sharing, NULL, OPEN_EXISTING, 0, NULL);
    free(wide);
    assert_true(file != INVALID_HANDLE_VALUE);
    return file;
}

static void a_snapshot_is_sealed_while_a_reader_keeps_writers_out(void **state)
{
    struct error err;
    struct file file;
    char *path = new_file(*state, "trace.etl");
    HANDLE reader = hold(path, GENERIC_READ, FILE_SHARE_READ);
    assert_false(file_open(path, FILE_MODE_UPDATE, &file, &err));
    json_t *files = contents_seal(*state, &err);
    assert_ok(files, err);
    assert_int_equal(json_array_size(files), 1);
    json_decref(files);
    CloseHandle(reader);
    free(path);
}

static DWORD WINAPI close_soon(void *file)
{
    Sleep(200);
    return !CloseHandle(file);
}

static void a_rename_waits_for_a_scanner(void **state)
{
    struct error err;
    char *from = new_file(*state, "from"), *to = path_join(*state, "to");
    HANDLE scanned = hold(from, GENERIC_READ, FILE_SHARE_READ);
    assert_false(path_rename_within(from, to, 0, &err));
    HANDLE scanner = CreateThread(NULL, 0, close_soon, scanned, 0, NULL);
    assert_ok(path_rename_within(from, to, MINUTE, &err), err);
    assert_true(path_exists(to));
    WaitForSingleObject(scanner, INFINITE);
    CloseHandle(scanner);
    free(from);
    free(to);
}

static void count_line(void *context, const struct event *event)
{
    (void)event;
    ++*(int *)context;
}

static void allow(void *context, struct read_policy *policy)
{
    (void)context;
    string_list_add(&policy->allowed, "*");
}

static void poll_once(struct probe *probe)
{
    struct string_list problems = {0}, notes = {0};
    probe->prepare(probe);
    probe->collect(probe);
    probe->deliver(probe, &problems, &notes);
    assert_int_equal(problems.count + notes.count, 0);
}

static void a_tailed_log_is_free_for_a_writer_that_shares_nothing(void **state)
{
    int lines = 0;
    char *path = new_file(*state, "app.log");
    struct publisher publisher = {.host = {.context = &lines, .publish = count_line, .add_read_policy = allow}};
    struct probe *probe = tail_probe(&publisher, path);
    for (int round = 0; round < 3; round++) {
        poll_once(probe);
        assert_int_equal(lines, round);
        DWORD written;
        HANDLE writer = hold(path, GENERIC_WRITE, 0);
        SetFilePointer(writer, 0, NULL, FILE_END);
        assert_true(WriteFile(writer, "new\n", 4, &written, NULL));
        CloseHandle(writer);
    }
    probe->free(probe);
    builder_free(&publisher.builder);
    free(path);
}

static void a_private_folder_can_be_claimed_again(void **state)
{
    struct error err;
    char *folder = path_join(*state, "agent");
    for (int start = 0; start < 3; start++) {
        assert_ok(folder_make_private(folder, &err), err);
        free(new_file(folder, "agent.lock"));
    }
    free(folder);
}

#define in_scratch(test) cmocka_unit_test_setup_teardown(test, scratch_folder_create, scratch_folder_remove)

int main(void)
{
    const struct CMUnitTest tests[] = {
        in_scratch(a_snapshot_is_sealed_while_a_reader_keeps_writers_out),
        in_scratch(a_rename_waits_for_a_scanner),
        in_scratch(a_tailed_log_is_free_for_a_writer_that_shares_nothing),
        in_scratch(a_private_folder_can_be_claimed_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
