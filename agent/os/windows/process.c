#include "os/process.h"

#include "base/array.h"
#include "base/id_map.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/windows/win32.h"
#include <psapi.h>
#include <shellapi.h>
#include <stdlib.h>
#include <tlhelp32.h>
#include <uv.h>
#include <wchar.h>
#include <winternl.h>

#define LONGEST_WIDE_TEXT 32768
#define COMMAND_LINE_CLASS 60 /* ProcessCommandLineInformation, which the headers lack. */
#define SYSTEM_PID 4
#define FILETIME_TICK 100
#define THREAD_COUNTS_LAST (50 * MILLISECOND)

uint64_t process_churn(void)
{
    return 0;
}

bool process_is_unchanged(const struct process_info *known)
{
    (void)known;
    return false;
}

bool process_each(void (*visit)(void *context, uint32_t pid), void *context, struct error *err)
{
    DWORD *pids = NULL, used = 0;
    size_t capacity = 0;
    bool listed = true;
    /* A full array is the only sign that there may be more. */
    while (listed && used == capacity * sizeof *pids) {
        if (!ARRAY_RESERVE(pids, capacity, GREATER(2 * capacity, 1024)))
            listed = error_no_memory(err);
        else if (!EnumProcesses(pids, (DWORD)(capacity * sizeof *pids), &used))
            listed = error_from_win32(err, GetLastError(), "listing the processes");
    }
    for (size_t i = 0; listed && i < used / sizeof *pids; i++)
        visit(context, pids[i]);
    free(pids);
    return listed;
}

static void allow_other_accounts(void)
{
    win32_enable_privilege(L"SeDebugPrivilege");
}

static HANDLE open_process(uint32_t pid, DWORD more_rights)
{
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, allow_other_accounts);
    return OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | more_rights, FALSE, pid);
}

static uint64_t ticks_of(FILETIME time)
{
    return (uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime;
}

int64_t process_cpu_time(HANDLE process)
{
    FILETIME created, exited, kernel, user;
    bool is_known = GetProcessTimes(process, &created, &exited, &kernel, &user);
    return is_known ? (int64_t)(ticks_of(kernel) + ticks_of(user)) * FILETIME_TICK : 0;
}

/* Where the system does not tell it, as Wine does not. The text goes behind *line, which has room for any. */
static bool read_command_line(DWORD pid, UNICODE_STRING *line)
{
    HANDLE process = open_process(pid, PROCESS_VM_READ);
    PROCESS_BASIC_INFORMATION basic;
    PEB block;
    RTL_USER_PROCESS_PARAMETERS given;
    bool is_read =
        process &&
        NT_SUCCESS(NtQueryInformationProcess(process, ProcessBasicInformation, &basic, sizeof basic, NULL)) &&
        ReadProcessMemory(process, basic.PebBaseAddress, &block, sizeof block, NULL) &&
        ReadProcessMemory(process, block.ProcessParameters, &given, sizeof given, NULL) &&
        ReadProcessMemory(process, given.CommandLine.Buffer, line + 1, given.CommandLine.Length, NULL);
    if (is_read)
        *line = (UNICODE_STRING){given.CommandLine.Length, given.CommandLine.Length, (wchar_t *)(line + 1)};
    handle_close(process);
    return is_read;
}

/* Those after the program, each NUL-ended. */
static void append_arguments(HANDLE process, struct buffer *out)
{
    ULONG size = sizeof(UNICODE_STRING) + LONGEST_WIDE_TEXT * sizeof(wchar_t);
    UNICODE_STRING *line = calloc(1, size + sizeof(wchar_t));
    int count = 0;
    wchar_t **words = NULL;
    if (line &&
        (NT_SUCCESS(NtQueryInformationProcess(process, (PROCESSINFOCLASS)COMMAND_LINE_CLASS, line, size, NULL)) ||
         read_command_line(GetProcessId(process), line)) &&
        line->Length)
        words = CommandLineToArgvW(line->Buffer, &count);
    for (int i = 1; words && i < count; i++) {
        utf8_append_from_utf16(out, words[i], wcslen(words[i]));
        buffer_append_u8(out, 0);
    }
    LocalFree(words);
    free(line);
}

static void find_pool(const struct buffer *arguments, struct process_info *out)
{
    const char *start = (const char *)arguments->data, *before = "";
    for (size_t at = 0; !arguments->failed && at < arguments->size; before = start + at, at += strlen(before) + 1)
        if (strcmp(before, "-ap") == 0)
            text_put(out->pool, sizeof out->pool, start + at);
}

/* False for the kernel's own processes, which have no file. */
static bool find_name(HANDLE process, struct process_info *out)
{
    wchar_t wide[LONGEST_WIDE_TEXT];
    DWORD size = COUNT_OF(wide);
    char *program = QueryFullProcessImageNameW(process, 0, wide, &size) ? text_from_wide(wide) : NULL;
    if (!program)
        return false;
    process_name_from_command(program, "", 0, out->name);
    bool is_iis = text_same(out->name, "w3wp");
    out->is_hosted = text_same(out->name, "dotnet");
    if (is_iis || out->is_hosted) {
        struct buffer arguments = {0};
        append_arguments(process, &arguments);
        process_name_from_command(program, (const char *)arguments.data, arguments.size, out->name);
        if (is_iis)
            find_pool(&arguments, out);
        buffer_free(&arguments);
    }
    free(program);
    return true;
}

bool process_describe(uint32_t pid, struct process_info *out)
{
    HANDLE process = open_process(pid, 0);
    if (!process)
        return false;
    FILETIME created, exited, kernel, user;
    PROCESS_BASIC_INFORMATION basic;
    bool described =
        GetProcessTimes(process, &created, &exited, &kernel, &user) &&
        NT_SUCCESS(NtQueryInformationProcess(process, ProcessBasicInformation, &basic, sizeof basic, NULL));
    if (described) {
        *out = (struct process_info){
            .pid = pid,
            .parent = (uint32_t)basic.InheritedFromUniqueProcessId,
            .start_stamp = ticks_of(created),
            .has_ended = (DWORD)basic.ExitStatus != STILL_ACTIVE,
        };
        out->is_kernel = !find_name(process, out);
        if (out->is_kernel)
            text_put(out->name, sizeof out->name, "System");
        /* Any other process with no file is still being made. The kernel's are never read again, and this must be. */
        described = !out->is_kernel || pid == SYSTEM_PID || out->parent == SYSTEM_PID;
    }
    CloseHandle(process);
    return described;
}

HANDLE process_open(const struct process_info *process, DWORD rights, struct error *err)
{
    HANDLE handle = open_process(process->pid, rights);
    DWORD code = GetLastError(), status = 0;
    FILETIME created, exited, kernel, user;
    if (handle && GetProcessTimes(handle, &created, &exited, &kernel, &user) &&
        ticks_of(created) == process->start_stamp && GetExitCodeProcess(handle, &status) && status == STILL_ACTIVE)
        return handle;
    if (handle || code == ERROR_INVALID_PARAMETER) {
        error_set(err, CAUSE_MISSING, "it has ended");
    } else {
        error_from_win32(err, code, "opening it");
        error_advise(err, "that takes an elevated prompt, and a protected process is closed even then");
    }
    handle_close(handle);
    return NULL;
}

bool process_has_module(uint32_t pid, const wchar_t *name)
{
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPMODULE | TH32CS_SNAPMODULE32, pid);
    MODULEENTRY32W entry = {.dwSize = sizeof entry};
    BOOL is_there = Module32FirstW(snapshot, &entry);
    while (is_there && _wcsicmp(entry.szModule, name) != 0)
        is_there = Module32NextW(snapshot, &entry);
    handle_close(snapshot);
    return is_there;
}

static void count_threads(struct id_map *counts)
{
    id_map_free(counts, NULL);
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    PROCESSENTRY32W entry = {.dwSize = sizeof entry};
    for (BOOL more = Process32FirstW(snapshot, &entry); more; more = Process32NextW(snapshot, &entry))
        if (entry.cntThreads)
            id_map_put(counts, entry.th32ProcessID, (void *)(uintptr_t)entry.cntThreads);
    handle_close(snapshot);
}

/* Windows gives it only for all processes at once, so one listing serves a whole round of measuring. */
static uint32_t thread_count(uint32_t pid)
{
    static SRWLOCK lock = SRWLOCK_INIT;
    static struct id_map counts;
    static int64_t counted_at;
    AcquireSRWLockExclusive(&lock);
    if (clock_now() - counted_at > THREAD_COUNTS_LAST) {
        count_threads(&counts);
        counted_at = clock_now();
    }
    uint32_t count = (uint32_t)(uintptr_t)id_map_get(&counts, pid);
    ReleaseSRWLockExclusive(&lock);
    return count;
}

bool process_measure_quickly(uint32_t pid, struct process_usage *out)
{
    HANDLE process = open_process(pid, 0);
    if (!process)
        return false;
    PROCESS_MEMORY_COUNTERS memory = {0};
    DWORD handles = 0;
    bool measured = GetProcessMemoryInfo(process, &memory, sizeof memory);
    GetProcessHandleCount(process, &handles);
    *out = (struct process_usage){process_cpu_time(process), memory.WorkingSetSize, 0, handles};
    CloseHandle(process);
    return measured;
}

bool process_measure(uint32_t pid, struct process_usage *out)
{
    if (!process_measure_quickly(pid, out))
        return false;
    out->threads = thread_count(pid);
    return true;
}
