#include "support/check.h"

#include "base/text.h"
#include "os/file.h"
#include "source/linux/cgroup_quota.h"

#include <math.h>
#include <stdlib.h>

static void put(const char *top, const char *name, const char *text)
{
    char *path = path_join(top, name), *folder = path_folder(path);
    assert_true(folder_create(folder, NULL) && file_write_whole(path, text, strlen(text), NULL));
    free(folder);
    free(path);
}

static double quota(const char *top, const char *membership, const char *root)
{
    char *mounts = text_format("30 1 0:1 / %s/set rw - cgroup cgroup rw,cpuset\n"
                               "31 1 0:2 %s %s/one rw shared:9 - cgroup cgroup rw,cpuacct,cpu\n"
                               "32 1 0:3 %s %s/two rw - cgroup2 cgroup2 rw\n",
                               top, root, top, root, top);
    double found = cgroup_quota(membership, mounts);
    free(mounts);
    return found;
}

static void the_least_quota_above_a_group_counts(void **state)
{
    put(*state, "two/pod/cpu.max", "50000 100000\n");
    put(*state, "two/pod/app/cpu.max", "max 100000\n");
    put(*state, "two/pod/small/cpu.max", "25000 100000\n");
    assert_true(quota(*state, "0::/pod/app\n", "/") == 0.5);
    assert_true(quota(*state, "0::/pod/small\n", "/") == 0.25);
    assert_true(isinf(quota(*state, "0::/\n", "/")));
    assert_true(isinf(quota(*state, "0::/../two/pod\n", "/")));
}

static void version_1_wins_where_it_has_the_controller(void **state)
{
    put(*state, "one/cpu.cfs_quota_us", "-1\n");
    put(*state, "one/app/cpu.cfs_quota_us", "150000\n");
    put(*state, "one/app/cpu.cfs_period_us", "100000\n");
    put(*state, "two/app/cpu.max", "10000 100000\n");
    assert_true(quota(*state, "3:cpuset:/\n2:cpuacct,cpu:/app\n0::/app\n", "/") == 1.5);
    assert_true(isinf(quota(*state, "2:cpuacct,cpu:/\n0::/app\n", "/")));
}

static void a_container_sees_its_group_at_the_top_of_the_mount(void **state)
{
    put(*state, "two/cpu.max", "200000 100000\n");
    assert_true(quota(*state, "0::/docker/abc\n", "/docker/abc") == 2);
    assert_true(isinf(quota(*state, "0::/docker/abcdef\n", "/docker/abc")));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, scratch_folder_create, scratch_folder_remove)
    const struct CMUnitTest tests[] = {
        TEST(the_least_quota_above_a_group_counts),
        TEST(version_1_wins_where_it_has_the_controller),
        TEST(a_container_sees_its_group_at_the_top_of_the_mount),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
