#include "support/check.h"
#include "os/file.h"
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

void check_skip(const char *test, const char *reason)
{
    if (getenv("FLIGHTREC_NO_SKIPS"))
        fail_msg("%s would be skipped: %s", test, reason);
    const char *log_path = getenv("FLIGHTREC_SKIP_LOG");
    FILE *log = log_path ? fopen(log_path, "a") : NULL;
    if (log) {
        fprintf(log, "%s: %s\n", test, reason);
        fclose(log);
    }
    print_message("%s is skipped: %s\n", test, reason);
    skip();
}

char *check_data_path(const char *test, const char *name)
{
    const char *root = getenv("FLIGHTREC_TEST_DATA");
    char *path = path_join(root ? root : "../shared/data", name);
    assert_non_null(path);
    if (path_exists(path))
        return path;
    free(path);
    check_skip(test, "the public traces are not at FLIGHTREC_TEST_DATA");
    return NULL;
}

int scratch_folder_create(void **state)
{
    char parent[1024];
    size_t size = sizeof parent;
    char *pattern = uv_os_tmpdir(parent, &size) == 0 ? path_join(parent, "flightrec-test-XXXXXX") : NULL;
    if (!pattern)
        return -1;
    uv_fs_t request;
    *state = uv_fs_mkdtemp(NULL, &request, pattern, NULL) == 0 ? path_resolve(request.path, NULL) : NULL;
    uv_fs_req_cleanup(&request);
    free(pattern);
    return *state ? 0 : -1;
}

int scratch_folder_remove(void **state)
{
    bool removed = path_remove(*state, NULL);
    free(*state);
    return removed ? 0 : -1;
}

uint64_t seeded_next(uint64_t *seed)
{
    uint64_t mixed = (*seed += UINT64_C(0x9E3779B97F4A7C15));
    mixed = (mixed ^ (mixed >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    mixed = (mixed ^ (mixed >> 27)) * UINT64_C(0x94D049BB133111EB);
    return mixed ^ (mixed >> 31);
}
