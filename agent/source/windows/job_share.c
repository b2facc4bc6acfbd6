#include "source/windows/job_share.h"

#include "base/array.h"
#include "base/units.h"
#include "os/clock.h"
#include <stdlib.h>
#include <wchar.h>
#include <winternl.h>

#define WHOLE_MACHINE 10000.0 /* A job's CPU rate is in hundredths of a percent. */
#define MOST_CAPPED_JOBS 256
#define MOST_MEMBERS 8192
#define LISTING_LASTS (5 * SECOND)
#define LISTING_BYTES 65536

/* Missing from mingw-w64's headers. The bounds are the two halves of CpuRate. */
#define RATE_HAS_BOUNDS 0x10
#define DIRECTORY_MAY_BE_LISTED 0x1
NTSTATUS NTAPI NtOpenDirectoryObject(HANDLE *directory, ACCESS_MASK access, OBJECT_ATTRIBUTES *name);
NTSTATUS NTAPI NtQueryDirectoryObject(HANDLE directory, void *entries, ULONG size, BOOLEAN only_one, BOOLEAN restarts,
                                      ULONG *position, ULONG *used);
NTSTATUS NTAPI NtOpenJobObject(HANDLE *job, ACCESS_MASK access, OBJECT_ATTRIBUTES *name);

struct directory_entry {
    UNICODE_STRING name, type;
};

/* Names and not handles, since a handle would keep a job that is to die with its owner alive. */
static struct {
    SRWLOCK lock;
    wchar_t paths[MOST_CAPPED_JOBS][MAX_PATH];
    size_t count;
    int64_t listed_at;
} capped;

/* `job` is NULL for the agent's own. */
static double share_of(HANDLE job)
{
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate = {0};
    if (!QueryInformationJobObject(job, JobObjectCpuRateControlInformation, &rate, sizeof rate, NULL) ||
        !(rate.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_ENABLE) ||
        rate.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_WEIGHT_BASED)
        return 1;
    DWORD cap = 0;
    if (rate.ControlFlags & RATE_HAS_BOUNDS)
        cap = HIWORD(rate.CpuRate);
    else if (rate.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP)
        cap = rate.CpuRate;
    return cap ? cap / WHOLE_MACHINE : 1;
}

/* NULL when it is gone or closed to the agent. */
static HANDLE open_object(__typeof__(NtOpenJobObject) *open, ACCESS_MASK access, const wchar_t *path)
{
    UNICODE_STRING name;
    RtlInitUnicodeString(&name, path);
    OBJECT_ATTRIBUTES attributes = {.Length = sizeof attributes, .ObjectName = &name};
    HANDLE object;
    return NT_SUCCESS(open(&object, access, &attributes)) ? object : NULL;
}

static void note_if_capped(const wchar_t *directory, const struct directory_entry *entry)
{
    size_t prefix = wcslen(directory), length = entry->name.Length / sizeof(wchar_t);
    if (entry->type.Length != sizeof L"Job" - sizeof(wchar_t) || wmemcmp(entry->type.Buffer, L"Job", 3) != 0 ||
        capped.count == MOST_CAPPED_JOBS || prefix + 1 + length >= MAX_PATH)
        return;
    wchar_t *path = capped.paths[capped.count];
    wmemcpy(path, directory, prefix);
    path[prefix] = L'\\';
    wmemcpy(path + prefix + 1, entry->name.Buffer, length);
    path[prefix + 1 + length] = L'\0';
    HANDLE job = open_object(NtOpenJobObject, JOB_OBJECT_QUERY, path);
    capped.count += job && share_of(job) < 1;
    handle_close(job);
}

/* "" is the root. One entry at a time is the form that every version answers. */
static void list_directory(const wchar_t *path)
{
    HANDLE directory = open_object(NtOpenDirectoryObject, DIRECTORY_MAY_BE_LISTED, *path ? path : L"\\");
    struct directory_entry *entry = directory ? malloc(LISTING_BYTES) : NULL;
    for (ULONG position = 0, used;
         entry && NT_SUCCESS(NtQueryDirectoryObject(directory, entry, LISTING_BYTES, TRUE, FALSE, &position, &used));)
        note_if_capped(path, entry);
    free(entry);
    handle_close(directory);
}

/* Containers' jobs are in the root; services' and those named Global\ are in the other. */
static void list_capped_jobs(void)
{
    if (capped.listed_at && clock_now() - capped.listed_at < LISTING_LASTS)
        return;
    capped.count = 0;
    list_directory(L"");
    list_directory(L"\\BaseNamedObjects");
    capped.listed_at = clock_now();
}

/* `job` is NULL for any job. */
static bool is_in_job(HANDLE process, HANDLE job)
{
    BOOL is_in = FALSE;
    return IsProcessInJob(process, job, &is_in) && is_in;
}

static bool is_in_own_job(HANDLE process)
{
    DWORD size = sizeof(JOBOBJECT_BASIC_PROCESS_ID_LIST) + MOST_MEMBERS * sizeof(ULONG_PTR),
          pid = GetProcessId(process);
    JOBOBJECT_BASIC_PROCESS_ID_LIST *list = calloc(1, size);
    bool is_in = false;
    if (list && QueryInformationJobObject(NULL, JobObjectBasicProcessIdList, list, size, NULL)) {
        const ULONG_PTR *members = list->ProcessIdList;
        for (DWORD i = 0; i < list->NumberOfProcessIdsInList; i++)
            is_in |= members[i] == pid;
    }
    free(list);
    return is_in;
}

/* A nested job's rate is a part of its parent's, so they multiply. */
double job_share(HANDLE process)
{
    if (!is_in_job(process, NULL))
        return 1;
    double share = 1;
    bool may_have_met_own_job = false;
    AcquireSRWLockExclusive(&capped.lock);
    list_capped_jobs();
    for (size_t i = 0; i < capped.count; i++) {
        HANDLE job = open_object(NtOpenJobObject, JOB_OBJECT_QUERY, capped.paths[i]);
        if (job && is_in_job(process, job)) {
            share *= share_of(job);
            may_have_met_own_job |= is_in_job(GetCurrentProcess(), job);
        }
        handle_close(job);
    }
    ReleaseSRWLockExclusive(&capped.lock);
    double own = may_have_met_own_job ? 1 : share_of(NULL);
    return own < 1 && is_in_own_job(process) ? share * own : share;
}
