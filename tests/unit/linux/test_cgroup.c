#include "support/check.h"

#include "base/text.h"
#include "os/file.h"
#include "os/linux/cgroup.h"

#include <math.h>
#include <stdlib.h>

static void put(const char *top, const char *name, const char *text)
{
    char *path = path_join(top, name), *folder = path_folder(path);
    assert_true(folder_create(folder, NULL) && file_write_whole(path, text, strlen(text), NULL));
    free(folder);
    free(path);
}

enum { PID = 77 };

static struct cgroup find(const char *top, const char *controller, const char *membership, const char *root)
{
    char *mounts = text_format("30 1 0:1 / /set rw - cgroup cgroup rw,cpuset\n"
                               "31 1 0:2 %s /one rw shared:9 - cgroup cgroup rw,cpuacct,cpu,memory\n"
                               "32 1 0:3 %s /two rw - cgroup2 cgroup2 rw\n",
                               root, root);
    struct cgroup group;
    bool found = cgroup_find_in((struct cgroup_view){membership, mounts, top}, PID, controller, &group);
    assert_int_equal(found, group.folder[0] != '\0');
    free(mounts);
    return group;
}

static double quota(const char *top, const char *membership, const char *root)
{
    struct cgroup group = find(top, "cpu", membership, root);
    return cgroup_cpu(&group).cpus;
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

static void a_group_outside_the_namespace_is_found_by_its_members(void **state)
{
    put(*state, "two/a/app/cgroup.procs", "177\n770\n");
    put(*state, "two/a/app/cpu.max", "10000 100000\n");
    put(*state, "two/b/app/cgroup.procs", "5\n77\n");
    put(*state, "two/b/cpu.max", "30000 100000\n");
    assert_true(quota(*state, "0::/../app\n", "/../..") == 0.3);
    assert_true(quota(*state, "0::/../../a/app\n", "/../..") == 0.1);
    assert_true(isinf(quota(*state, "0::/../../../a/app\n", "/../..")));
}

static void memory_has_the_least_limit_and_the_least_headroom(void **state)
{
    put(*state, "two/pod/memory.max", "1000\n");
    put(*state, "two/pod/memory.current", "990\n");
    put(*state, "two/pod/memory.stat", "anon 1\ninactive_file 40\n");
    put(*state, "two/pod/app/memory.max", "600\n");
    put(*state, "two/pod/app/memory.current", "100\n");
    put(*state, "one/memory.limit_in_bytes", "9223372036854771712\n");
    struct cgroup group = find(*state, "memory", "0::/pod/app\n", "/");
    assert_int_equal(cgroup_memory(&group).limit, 600);
    assert_int_equal(cgroup_memory(&group).headroom, 50);
    group = find(*state, "memory", "2:memory:/\n", "/");
    assert_true(group.folder[0] && cgroup_memory(&group).limit == UINT64_MAX);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, scratch_folder_create, scratch_folder_remove)
    const struct CMUnitTest tests[] = {
        TEST(the_least_quota_above_a_group_counts),
        TEST(version_1_wins_where_it_has_the_controller),
        TEST(a_container_sees_its_group_at_the_top_of_the_mount),
        TEST(a_group_outside_the_namespace_is_found_by_its_members),
        TEST(memory_has_the_least_limit_and_the_least_headroom),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
