/* The quota that process.cpu is measured against. Wine keeps no CPU rate for a job, so stand-ins tell of it. */
#include "os/windows/win32.h"

#include "support/check.h"

#include "source/gauges.h"

#define HARD_CAP (JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP)

static JOBOBJECT_CPU_RATE_CONTROL_INFORMATION job_rate;
static BOOL is_in_job;

static BOOL WINAPI find_job(HANDLE process, HANDLE job, PBOOL out)
{
    assert_int_equal(GetProcessId(process), GetCurrentProcessId());
    assert_null(job);
    *out = is_in_job;
    return TRUE;
}

static BOOL WINAPI query_job(HANDLE job, JOBOBJECTINFOCLASS kind, LPVOID out, DWORD size, LPDWORD used)
{
    assert_null(job);
    assert_int_equal(kind, JobObjectCpuRateControlInformation);
    assert_int_equal(size, sizeof job_rate);
    *(JOBOBJECT_CPU_RATE_CONTROL_INFORMATION *)out = job_rate;
    if (used)
        *used = size;
    return TRUE;
}

/* These take the place of the functions' entries in this program's import table. */
__attribute__((used)) __typeof__(find_job) *find_job_import __asm__("__imp_IsProcessInJob") = find_job;
__attribute__((used)) __typeof__(query_job) *query_job_import __asm__("__imp_QueryInformationJobObject") = query_job;

static double quota_with(DWORD flags, DWORD rate)
{
    job_rate = (JOBOBJECT_CPU_RATE_CONTROL_INFORMATION){.ControlFlags = flags, .CpuRate = rate};
    return gauge_cpu_quota(GetCurrentProcessId());
}

static void only_a_hard_cap_on_its_job_lowers_a_quota(void **state)
{
    (void)state;
    double cpus = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), uncapped = quota_with(0, 0);
    assert_true(uncapped >= 1);
    assert_float_equal(quota_with(HARD_CAP, 25), uncapped, 1e-6);
    is_in_job = TRUE;
    assert_float_equal(quota_with(HARD_CAP, 25), cpus / 400, 1e-6);
    assert_float_equal(quota_with(HARD_CAP, 10000), uncapped, 1e-6);
    assert_float_equal(quota_with(JOB_OBJECT_CPU_RATE_CONTROL_ENABLE, 25), uncapped, 1e-6);
    assert_float_equal(quota_with(JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_WEIGHT_BASED, 5),
                       uncapped, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_a_hard_cap_on_its_job_lowers_a_quota)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
