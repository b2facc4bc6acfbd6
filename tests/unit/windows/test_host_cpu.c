/* host.cpu on a machine with more than 64 CPUs. Wine has one group of them, so stand-ins tell of two. */
#include "os/windows/win32.h"

#include "support/check.h"

#include "source/gauges.h"

static const struct {
    DWORD cpus, idle, kernel, user;
    KAFFINITY mask;
} groups[] = {{64, 90, 95, 5, ~(KAFFINITY)0}, {8, 0, 10, 20, 0xFF}};
static GROUP_AFFINITY affinity = {.Mask = 0x3, .Group = 1};

static WORD WINAPI count_groups(void)
{
    return 2;
}

static DWORD WINAPI count_cpus(WORD group)
{
    return groups[group].cpus;
}

static BOOL WINAPI move_thread(HANDLE thread, const GROUP_AFFINITY *wanted, GROUP_AFFINITY *before)
{
    assert_ptr_equal(thread, GetCurrentThread());
    assert_true(wanted->Mask && !(wanted->Mask & ~groups[wanted->Group].mask));
    if (before)
        *before = affinity;
    affinity = *wanted;
    return TRUE;
}

/* mingw-w64 declares this one as a plain function. */
BOOL WINAPI GetSystemTimes(FILETIME *lpIdleTime, FILETIME *lpKernelTime, FILETIME *lpUserTime)
{
    *lpIdleTime = (FILETIME){groups[affinity.Group].idle, 0};
    *lpKernelTime = (FILETIME){groups[affinity.Group].kernel, 0};
    *lpUserTime = (FILETIME){groups[affinity.Group].user, 0};
    return TRUE;
}

/* These take the place of the functions' entries in this program's import table. */
__attribute__((used)) __typeof__(count_groups) *
    groups_import __asm__("__imp_GetActiveProcessorGroupCount") = count_groups;
__attribute__((used)) __typeof__(count_cpus) *cpus_import __asm__("__imp_GetActiveProcessorCount") = count_cpus;
__attribute__((used)) __typeof__(move_thread) *move_import __asm__("__imp_SetThreadGroupAffinity") = move_thread;

static void every_group_counts_and_the_thread_goes_back(void **state)
{
    (void)state;
    uint64_t busy, total;
    struct error err;
    assert_ok(gauge_host_cpu(&busy, &total, &err), err);
    assert_int_equal(busy, 40);
    assert_int_equal(total, 130);
    assert_true(affinity.Group == 1 && affinity.Mask == 0x3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_group_counts_and_the_thread_goes_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
