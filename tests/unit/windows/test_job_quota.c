/* The quota that process.cpu is measured against. The jobs, their names and their members are Wine's own. It keeps no
 * CPU rate, cannot be asked about the caller's job, and wants more rights than Windows to tell who is in one, so
 * stand-ins do those. */
#include "os/windows/win32.h"

#include "support/check.h"

#include "base/array.h"
#include "source/gauges.h"

#define ENABLED JOB_OBJECT_CPU_RATE_CONTROL_ENABLE
#define HARD_CAP (ENABLED | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP)
#define BOUNDED (ENABLED | 0x10)

static struct job {
    const wchar_t *name;
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate;
    HANDLE handle;
    PROCESS_INFORMATION member; /* Its only one. */
} own, named = {.name = L"Global\\flightrec-test-job"}, unnamed;

static struct job *job_with(ULONG_PTR pid)
{
    struct job *const jobs[] = {&own, &named, &unnamed};
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        if (jobs[i]->member.dwProcessId == pid)
            return jobs[i];
    return NULL;
}

static struct job *job_of(HANDLE handle)
{
    __typeof__(QueryInformationJobObject) *query =
        (__typeof__(query))win32_find_function(L"kernel32.dll", "QueryInformationJobObject");
    JOBOBJECT_BASIC_PROCESS_ID_LIST members;
    if (!handle)
        return &own;
    return query(handle, JobObjectBasicProcessIdList, &members, sizeof members, NULL)
               ? job_with(members.ProcessIdList[0])
               : NULL;
}

static BOOL WINAPI find_job(HANDLE process, HANDLE handle, PBOOL out)
{
    const struct job *job = job_with(GetProcessId(process));
    *out = job && (!handle || job == job_of(handle));
    return TRUE;
}

static BOOL WINAPI query_job(HANDLE handle, JOBOBJECTINFOCLASS kind, LPVOID out, DWORD size, LPDWORD used)
{
    const struct job *job = job_of(handle);
    assert_null(used);
    if (job && kind == JobObjectBasicProcessIdList) {
        *(JOBOBJECT_BASIC_PROCESS_ID_LIST *)out = (JOBOBJECT_BASIC_PROCESS_ID_LIST){1, 1, {job->member.dwProcessId}};
    } else if (job) {
        assert_int_equal(kind, JobObjectCpuRateControlInformation);
        assert_int_equal(size, sizeof job->rate);
        *(JOBOBJECT_CPU_RATE_CONTROL_INFORMATION *)out = job->rate;
    }
    return job != NULL;
}

/* These take the place of the functions' entries in this program's import table. */
__attribute__((used)) __typeof__(find_job) *find_job_import __asm__("__imp_IsProcessInJob") = find_job;
__attribute__((used)) __typeof__(query_job) *query_job_import __asm__("__imp_QueryInformationJobObject") = query_job;

static void start_job(struct job *job)
{
    wchar_t line[] = L"cmd.exe";
    STARTUPINFOW startup = {.cb = sizeof startup};
    assert_non_null(job->handle = CreateJobObjectW(NULL, job->name));
    assert_true(CreateProcessW(NULL, line, NULL, NULL, FALSE, CREATE_SUSPENDED, NULL, NULL, &startup, &job->member));
    assert_true(AssignProcessToJobObject(job->handle, job->member.hProcess));
}

static int start_jobs(void **state)
{
    (void)state;
    named.rate = (JOBOBJECT_CPU_RATE_CONTROL_INFORMATION){.ControlFlags = HARD_CAP, .CpuRate = 50};
    start_job(&own);
    start_job(&named);
    start_job(&unnamed);
    return 0;
}

static int end_jobs(void **state)
{
    (void)state;
    return !TerminateJobObject(own.handle, 0) + !TerminateJobObject(named.handle, 0) +
           !TerminateJobObject(unnamed.handle, 0);
}

static double cpus(void)
{
    return GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

static double quota_with_own_job_at(const struct job *job, DWORD flags, DWORD rate)
{
    own.rate = (JOBOBJECT_CPU_RATE_CONTROL_INFORMATION){.ControlFlags = flags, .CpuRate = rate};
    double cpus;
    assert_true(gauge_cpu_quota(job->member.dwProcessId, &cpus, NULL));
    return cpus;
}

static void only_a_cap_or_an_upper_bound_lowers_a_quota(void **state)
{
    (void)state;
    double uncapped = quota_with_own_job_at(&own, 0, 0);
    assert_true(uncapped >= 1);
    assert_float_equal(quota_with_own_job_at(&own, HARD_CAP, 25), cpus() / 400, 1e-6);
    assert_float_equal(quota_with_own_job_at(&own, BOUNDED, MAKELONG(10, 25)), cpus() / 400, 1e-6);
    assert_float_equal(quota_with_own_job_at(&own, HARD_CAP, 10000), uncapped, 1e-6);
    assert_float_equal(quota_with_own_job_at(&own, ENABLED, 25), uncapped, 1e-6);
    assert_float_equal(quota_with_own_job_at(&own, HARD_CAP | JOB_OBJECT_CPU_RATE_CONTROL_WEIGHT_BASED, 5), uncapped,
                       1e-6);
}

static void another_job_has_its_own_quota_and_never_the_agents(void **state)
{
    (void)state;
    double uncapped = quota_with_own_job_at(&own, 0, 0);
    assert_float_equal(quota_with_own_job_at(&named, HARD_CAP, 25), cpus() / 200, 1e-6);
    assert_float_equal(quota_with_own_job_at(&unnamed, HARD_CAP, 25), uncapped, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_cap_or_an_upper_bound_lowers_a_quota),
        cmocka_unit_test(another_job_has_its_own_quota_and_never_the_agents),
    };
    return cmocka_run_group_tests(tests, start_jobs, end_jobs);
}
