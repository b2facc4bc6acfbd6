/* Experiments on what narrowing, the causes and a worker's confinement assume of Windows. */
#include "base/array.h"
#include "cli/selftest/windows/bench.h"
#include "cli/selftest/windows/provider.h"
#include "os/file.h"
#include "os/windows/security.h"
#include "session/etw/heap_session.h"
#include "session/etw/late_arguments.h"
#include "session/etw/sampling.h"
#include "session/process_dump.h"
#include <stdio.h>
#include <stdlib.h>

#define LOW_RATE 49
#define BLOCKS 100

/* Writes one event in a session that has just that filter. A filter that is refused leaves it without events. */
static bool write_filtered(struct bench *bench, ULONG type, const void *filter, size_t size, struct haul *out,
                           struct error *err)
{
    if (!path_remove(bench->files[0], err) || !bench_start(bench, &bench->profile->loggers[ROLE_USER], err) ||
        !bench_command(bench, test_provider_guid(), EVENT_CONTROL_CODE_DISABLE_PROVIDER, err))
        return false;
    struct provider_command command = {bench->state.handle,
                                       *test_provider_guid(),
                                       EVENT_CONTROL_CODE_ENABLE_PROVIDER,
                                       TRACE_LEVEL_VERBOSE,
                                       UINT64_MAX,
                                       .with_stacks = type == EVENT_FILTER_TYPE_STACKWALK,
                                       .timeout_milliseconds = BENCH_TIMEOUT_MILLISECONDS};
    provider_command_filter(&command, type, filter, size);
    provider_command_send(&command, TEST_PROVIDER);
    return bench_write(bench, 1, err) && bench_stop(bench, err) && bench_read(bench, 0, 1, out, err);
}

bool bench_try_filters(struct bench *bench, struct error *err)
{
    static const wchar_t other_program[] = L"flightrec-absent.exe";
    wchar_t path[2 * MAX_PATH] = {0};
    GetModuleFileNameW(NULL, path, 2 * MAX_PATH - 1);
    const wchar_t *own = wcsrchr(path, L'\\') ? wcsrchr(path, L'\\') + 1 : path;
    struct etw_id_filter this_id = {TRUE, 0, 1, {TEST_EVENT_ID}}, other_id = {TRUE, 0, 1, {TEST_EVENT_ID + 1}};
    size_t id_size = offsetof(struct etw_id_filter, ids) + sizeof *this_id.ids;
    struct haul named, unnamed, chosen, unchosen;
    if (!write_filtered(bench, EVENT_FILTER_TYPE_EXECUTABLE_NAME, own, (wcslen(own) + 1) * sizeof *own, &named, err) ||
        !write_filtered(bench, EVENT_FILTER_TYPE_EXECUTABLE_NAME, other_program, sizeof other_program, &unnamed, err) ||
        !write_filtered(bench, EVENT_FILTER_TYPE_STACKWALK, &this_id, id_size, &chosen, err) ||
        !write_filtered(bench, EVENT_FILTER_TYPE_STACKWALK, &other_id, id_size, &unchosen, err))
        return false;
    bench_assume(bench, "program filter", named.events && !unnamed.events,
                 "a provider is enabled in the programs that are named, and no others",
                 named.events ? "the others' events are removed from what is handed over" : NULL);
    bench_assume(bench, "stack filter", chosen.stacks && unchosen.events && !unchosen.stacks,
                 "stacks can be had for chosen events alone", "all of .NET's events have them, which costs more");
    return true;
}

bool bench_try_session_list(struct bench *bench, struct error *err)
{
    struct provider_hosts hosts;
    if (!bench_start(bench, &bench->profile->loggers[ROLE_USER], err))
        return false;
    provider_find_hosts(test_provider_guid(), &hosts);
    bench_assume(bench, "session list", provider_hosts_have_session(&hosts, session_number(bench->state.handle)),
                 "Windows lists the sessions that have a provider",
                 "restart the agent after another tool has traced the same processes");
    return true;
}

/* As a 64-bit EventSource does, when it is enabled with no filter. */
static bool finds_in_registry(TRACEHANDLE session, const struct buffer *expected)
{
    wchar_t key[160], value[48];
    uint8_t found[2 * FILTER_MAX_BYTES];
    DWORD size = sizeof found;
    swprintf(key, COUNT_OF(key), L"Software\\Wow6432Node\\Microsoft\\Windows\\CurrentVersion\\Winevt\\Publishers\\{%s}",
             guid_text(test_provider_guid()).text);
    swprintf(value, COUNT_OF(value), L"ControllerData_Session_%u", session_number(session));
    return !test_provider_had_filter() &&
           RegGetValueW(HKEY_LOCAL_MACHINE, key, value, RRF_RT_REG_BINARY, NULL, found, &size) == ERROR_SUCCESS &&
           size == expected->size && memcmp(found, expected->data, size) == 0;
}

/* Those of http.request are too long for a filter, so they have no other way. */
bool bench_try_late_arguments(struct bench *bench, struct error *err)
{
    if (!bench_start(bench, &bench->profile->loggers[ROLE_USER], err))
        return false;
    struct buffer arguments = {0};
    buffer_printf(&arguments, "Filler%c%0*d%c", 0, FILTER_MAX_BYTES, 0, 0);
    LSTATUS code = late_arguments_publish(bench->state.handle, test_provider_guid(), &arguments);
    bool ok = bench_command(bench, test_provider_guid(), EVENT_CONTROL_CODE_ENABLE_PROVIDER, err);
    if (ok && code == ERROR_ACCESS_DENIED)
        selftest_report(bench->test, "late arguments", VERDICT_SKIP, "it needs an elevated prompt");
    else if (ok)
        bench_assume(bench, "late arguments", !code && finds_in_registry(bench->state.handle, &arguments),
                     "an EventSource finds its arguments in the registry", NULL);
    late_arguments_withdraw(bench->state.handle, test_provider_guid());
    buffer_free(&arguments);
    return ok;
}

bool bench_try_open_files(struct bench *bench, struct error *err)
{
    struct string_list warnings = {0};
    struct haul haul = {0};
    bool ok = !rundown_take_files(bench->profile, bench->files[0], &warnings) || bench_read(bench, 0, 1, &haul, err);
    string_list_free(&warnings);
    if (ok)
        bench_assume(bench, "open files", haul.open_files > 0, "the kernel lists the open files when asked",
                     "disk events of files that were open before the history have no name");
    return ok;
}

/* A copy of the bench's, for the caller to change and free. */
static struct etw_profile *copy_profile(const struct bench *bench, struct error *err)
{
    struct etw_profile *copy = malloc(sizeof *copy);
    if (copy)
        memcpy(copy, bench->profile, sizeof *copy);
    else
        error_no_memory(err);
    return copy;
}

bool bench_try_sample_rate(struct bench *bench, struct error *err)
{
    struct etw_profile *profile = copy_profile(bench, err);
    if (!profile)
        return false;
    struct sampling sampling = {0};
    ULONG before = sampling_interval(), wanted = SAMPLING_TICKS_A_SECOND / LOW_RATE;
    profile->sample_rate = LOW_RATE;
    sampling_keep(&sampling, profile, bench->test->folder);
    ULONG during = sampling_interval();
    sampling_put_back(bench->test->folder);
    free(profile);
    if (sampling.is_shared)
        selftest_report(bench->test, "sample rate", VERDICT_SKIP, "another session is sampling");
    else
        bench_assume(bench, "sample rate", during > wanted / 2 && sampling_interval() == before,
                     "the rate of CPU samples can be lowered, and put back",
                     sampling_interval() == before ? "samples come at the machine's rate, which costs more" : NULL);
    return true;
}

bool bench_try_heap(struct bench *bench, struct error *err)
{
    struct etw_profile *profile = copy_profile(bench, err);
    if (!profile)
        return false;
    struct heap_session heap = {0};
    struct string_list warnings = {0};
    struct haul haul = {0};
    profile->records_heap = true;
    heap_session_follow(&heap, profile, &(struct process_choice){.count = 1, .pids = {GetCurrentProcessId()}});
    for (int i = 0; i < BLOCKS; i++) {
        HeapFree(GetProcessHeap(), 0, HeapAlloc(GetProcessHeap(), 0, TEST_EVENT_SIZE));
        Sleep(1);
    }
    bool is_saved = heap_session_save(&heap, bench->files[0], profile->timeout, &warnings);
    bool ok = heap_session_stop(&heap, err) && (!is_saved || bench_read(bench, 0, 1, &haul, err));
    string_list_free(&warnings);
    free(profile);
    if (ok && heap.failure.cause == CAUSE_EXISTS)
        selftest_report(bench->test, "heap", VERDICT_SKIP, "another tool runs the heap session");
    else if (ok)
        bench_assume(bench, "heap", haul.heap_stacks > 0, "a running process's allocations can be had, with stacks",
                     "kernel.events = heap records nothing of use");
    return ok;
}

bool bench_try_dump(struct bench *bench, struct error *err)
{
    struct process_info self;
    struct file dump = {0};
    char magic[5] = {0};
    size_t got;
    if (!process_describe(GetCurrentProcessId(), &self))
        return error_set(err, CAUSE_FAILED, "Windows does not describe this process");
    bool ok =
        process_dump_take(&self, COLLECT_DUMP_MINI, 0, 0, &dump, err) && file_read_at(&dump, 0, magic, 4, &got, err);
    file_close(&dump);
    if (ok)
        bench_assume(bench, "dump", strcmp(magic, "MDMP") == 0, "a running process can be dumped", NULL);
    return ok;
}

/* With a worker's token, on this thread. */
bool bench_try_confinement(struct bench *bench, struct error *err)
{
    struct confinement tokens;
    WSADATA sockets;
    wchar_t system_file[MAX_PATH] = {0};
    GetModuleFileNameW(GetModuleHandleW(L"kernel32.dll"), system_file, MAX_PATH - 1);
    bool has_sockets = WSAStartup(MAKEWORD(2, 2), &sockets) == 0;
    closesocket(socket(AF_INET, SOCK_STREAM, 0)); /* It loads the libraries, so that they are not what is refused. */
    bool ok = confinement_make(false, &tokens, err) &&
              (ImpersonateLoggedOnUser(tokens.lasting) || error_from_win32(err, GetLastError(), "taking on its token"));
    if (ok) {
        HANDLE file =
            CreateFileW(system_file, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL, OPEN_EXISTING, 0, NULL);
        SOCKET network = socket(AF_INET, SOCK_STREAM, 0);
        RevertToSelf();
        bench_assume(bench, "worker files", file == INVALID_HANDLE_VALUE, "a worker's token opens no file",
                     "Lua's sandbox alone keeps scripts from them");
        bench_assume(bench, "worker network", network == INVALID_SOCKET, "a worker's token opens no socket",
                     "Lua's sandbox alone keeps scripts from them");
        handle_close(file);
        closesocket(network);
    }
    confinement_free(&tokens);
    if (has_sockets)
        WSACleanup();
    return ok;
}
