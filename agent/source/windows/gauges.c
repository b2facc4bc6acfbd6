#include "os/windows/win32.h"

#include "base/array.h"
#include "base/text.h"
#include "source/gauges.h"
#include "source/windows/job_share.h"

#include <stdlib.h>
#include <tlhelp32.h>
#include <uv.h>

#define LONGEST_PATH 32768
#define NANOSECONDS_PER_TICK 100

static uint64_t ticks_of(FILETIME time)
{
    return (uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime;
}

static bool add_group_times(uint64_t *busy, uint64_t *total, struct error *err)
{
    FILETIME idle, kernel, user;
    if (!GetSystemTimes(&idle, &kernel, &user))
        return error_from_win32(err, GetLastError(), "reading the CPUs' times");
    uint64_t all = ticks_of(kernel) + ticks_of(user); /* Idle time is part of the kernel's. */
    *total += all;
    *busy += all - ticks_of(idle);
    return true;
}

static bool add_times_from_within(WORD group, uint64_t *busy, uint64_t *total, struct error *err)
{
    DWORD count = GetActiveProcessorCount(group);
    GROUP_AFFINITY wanted = {.Mask = count < 64 ? ((KAFFINITY)1 << count) - 1 : ~(KAFFINITY)0, .Group = group}, before;
    if (!SetThreadGroupAffinity(GetCurrentThread(), &wanted, &before))
        return error_from_win32(err, GetLastError(), "reading the times of CPU group %u", group);
    bool added = add_group_times(busy, total, err);
    return (SetThreadGroupAffinity(GetCurrentThread(), &before, NULL) ||
            error_from_win32(err, GetLastError(), "leaving CPU group %u", group)) &&
           added;
}

/* Past 64 CPUs there are several groups, and Windows tells a thread only of the one that it is in. */
bool gauge_host_cpu(uint64_t *busy, uint64_t *total, struct error *err)
{
    *busy = *total = 0;
    WORD groups = GetActiveProcessorGroupCount();
    if (groups <= 1)
        return add_group_times(busy, total, err);
    for (WORD group = 0; group < groups; group++)
        if (!add_times_from_within(group, busy, total, err))
            return false;
    return true;
}

bool gauge_host_memory(uint64_t *used, uint64_t *total, struct error *err)
{
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    if (!GlobalMemoryStatusEx(&memory))
        return error_from_win32(err, GetLastError(), "reading the use of memory");
    *total = memory.ullTotalPhys;
    *used = memory.ullTotalPhys - memory.ullAvailPhys;
    return true;
}

static double allowed_cpus(HANDLE process, double all)
{
    DWORD_PTR own, system;
    if (!GetProcessAffinityMask(process, &own, &system) || !own || own == system)
        return all;
    double count = 0;
    for (; own; own &= own - 1)
        count++;
    return count;
}

bool gauge_cpu_quota(uint32_t pid, double *cpus, struct error *err)
{
    double all = *cpus = GREATER(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
    HANDLE process = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, pid);
    if (!process)
        return error_from_win32(err, GetLastError(), "opening the process");
    double by_job = all * job_share(process), by_affinity = allowed_cpus(process, all);
    handle_close(process);
    *cpus = LESSER(by_job, by_affinity);
    return true;
}

bool gauge_memory_limit(uint32_t pid, double *bytes, struct error *err)
{
    (void)pid;
    (void)err;
    *bytes = (double)uv_get_total_memory();
    return true;
}

bool gauge_host_pressure(const char *resource, int64_t *waited, struct error *err)
{
    *waited = 0;
    return error_set(err, CAUSE_FAILED, "only Linux counts the time that is spent waiting for %s", resource);
}

bool gauge_throttled_time(uint32_t pid, int64_t *throttled, struct error *err)
{
    (void)pid;
    *throttled = 0;
    return error_set(err, CAUSE_FAILED, "only Linux counts how often a quota runs out");
}

bool gauge_each_thread(uint32_t pid, thread_time_visitor *visit, void *context, struct error *err)
{
    HANDLE threads = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    if (threads == INVALID_HANDLE_VALUE)
        return error_from_win32(err, GetLastError(), "listing the threads");
    DWORD failure = 0;
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    for (BOOL has_one = Thread32First(threads, &entry); has_one; has_one = Thread32Next(threads, &entry)) {
        if (entry.th32OwnerProcessID != pid)
            continue;
        FILETIME created, ended, kernel, user;
        HANDLE thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, FALSE, entry.th32ThreadID);
        if (thread && GetThreadTimes(thread, &created, &ended, &kernel, &user))
            visit(context, entry.th32ThreadID, (int64_t)(ticks_of(kernel) + ticks_of(user)) * NANOSECONDS_PER_TICK);
        else if (GetLastError() == ERROR_ACCESS_DENIED)
            failure = ERROR_ACCESS_DENIED;
        handle_close(thread);
    }
    handle_close(threads);
    return !failure || error_from_win32(err, failure, "opening its threads");
}

/* The right that measuring a process takes also gives its count of handles. */
bool gauge_may_count_handles(uint32_t pid, struct error *err)
{
    (void)pid;
    (void)err;
    return true;
}

/* As people write it: C:\logs, not \\?\C:\logs. */
static char *plain_path(const wchar_t *wide)
{
    bool is_share = wcsncmp(wide, L"\\\\?\\UNC\\", 8) == 0;
    char *path = text_from_wide(wide + (is_share ? 6 : wcsncmp(wide, L"\\\\?\\", 4) == 0 ? 4 : 0));
    if (path && is_share)
        path[0] = '\\';
    return path;
}

char *gauge_real_path(const struct file *file, struct error *err)
{
    wchar_t *wide = malloc(LONGEST_PATH * sizeof *wide);
    DWORD size = wide ? GetFinalPathNameByHandleW(uv_get_osfhandle(file->descriptor), wide, LONGEST_PATH, 0) : 0;
    char *path = NULL;
    if (wide && (!size || size >= LONGEST_PATH))
        error_from_win32(err, GetLastError(), "resolving %s", file->path);
    else if (!wide || !(path = plain_path(wide)))
        error_no_memory(err);
    free(wide);
    return path;
}

/* The watch is the process's handle. */
struct exit_watch *exit_watch_open(uint32_t pid)
{
    return OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | SYNCHRONIZE, FALSE, pid);
}

bool exit_watch_status(struct exit_watch *watch, struct process_exit *out)
{
    DWORD code;
    if (WaitForSingleObject(watch, 0) != WAIT_OBJECT_0 || !GetExitCodeProcess(watch, &code))
        return false;
    *out = (struct process_exit){.code = code};
    return true;
}

bool exit_watch_is_dependable(const struct exit_watch *watch)
{
    return watch != NULL;
}

void exit_watch_close(struct exit_watch *watch)
{
    handle_close(watch);
}
