#include "session/etw/rundown.h"

#include "base/array.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "session/etw/bounded_call.h"
#include "session/etw/enabling.h"
#include "session/etw/kernel_flags.h"
#include "session/etw/log_file.h"

/* Each with "now". None of them forces a collection. */
#define MODULES 0x108
#define COMPILED_METHODS 0x110
#define PRECOMPILED_METHODS 0x120
#define TIMEOUTS_A_PASS 3    /* Of snapshots.timeout. */
#define MOST_FILTERED_PIDS 8 /* ETW's limit. */
#define QUIET_MILLISECONDS 250

static bool begin(const struct logger_spec *spec, const char *path, struct logger_state *state, struct error *err)
{
    /* An agent that was killed during a snapshot may have left it running. */
    return logger_stop(spec->name, NULL, err) && path_remove(path, err) && logger_start(spec, path, state, err);
}

static bool end(const struct logger_spec *spec, const char *path, int64_t timeout, struct error *err)
{
    struct logger_state last;
    if (!logger_stop(spec->name, &last, err))
        return false;
    if (log_file_wait_released(path, time_add(clock_now(), timeout)))
        log_file_align_clock(path, NULL);
    if (!last.granted.buffer_kilobytes)
        return error_set(err, CAUSE_NO_SPACE, "it filled its %luMB%s", spec->file_megabytes,
                         spec->mode & EVENT_TRACE_USE_PAGED_MEMORY ? "; raise user.size, or name a target" : "");
    return !(last.events_lost || last.file_buffers_lost) ||
           error_set(err, CAUSE_FAILED, "%lu of its events and %lu buffers were lost", last.events_lost,
                     last.file_buffers_lost);
}

bool rundown_take_kernel(const struct etw_profile *profile, const char *path, struct string_list *warnings)
{
    /* A system logger lists all that exists when it starts and again when it stops. */
    const struct logger_spec *spec = &profile->loggers[ROLE_KERNEL_RUNDOWN];
    struct logger_state state;
    struct error err;
    bool began = begin(spec, path, &state, &err);
    if (!began || !end(spec, path, profile->timeout, &err))
        string_list_addf(warnings, "Processes that started before this history may lack their names: %s.", err.message);
    return began;
}

bool rundown_take_files(const struct etw_profile *profile, const char *path, struct string_list *warnings)
{
    struct logger_spec spec = profile->loggers[ROLE_KERNEL_RUNDOWN];
    spec.mode &= ~(ULONG)EVENT_TRACE_SYSTEM_LOGGER_MODE;
    spec.flags = 0;
    struct logger_state state;
    struct error err;
    bool began = begin(&spec, path, &state, &err);
    bool is_whole =
        began && kernel_files_request(state.handle, enabling_timeout(time_add(clock_now(), profile->timeout)), &err);
    is_whole &= began && end(&spec, path, profile->timeout, is_whole ? &err : NULL);
    if (!is_whole)
        string_list_addf(warnings, "Files that were opened before this history may lack their names: %s.", err.message);
    return began;
}

static void choose_hosts(const struct process_choice *choice, struct provider_hosts *chosen)
{
    struct provider_hosts all;
    provider_find_hosts(&clr_rundown_provider_guid, &all);
    *chosen = all;
    if (choice->is_everyone)
        return;
    chosen->is_known = true;
    chosen->count = 0;
    for (size_t i = 0; i < choice->count; i++)
        if (!all.is_known || provider_hosts_have(&all, choice->pids[i]))
            chosen->pids[chosen->count++] = choice->pids[i];
}

/* A few processes at a time, which also spreads the load. It goes on past one that does not answer. */
static bool ask_for(TRACEHANDLE session, uint64_t keywords, const struct provider_hosts *hosts, int64_t timeout,
                    struct error *err)
{
    int64_t deadline = time_add(clock_now(), timeout);
    bool has_answered = true;
    for (size_t at = 0; at < (hosts->is_known ? hosts->count : 1); at += MOST_FILTERED_PIDS) {
        struct provider_command command = {
            .session = session,
            .provider = clr_rundown_provider_guid,
            .code = EVENT_CONTROL_CODE_ENABLE_PROVIDER,
            .level = TRACE_LEVEL_VERBOSE,
            .keywords = keywords,
            .timeout_milliseconds = enabling_timeout(deadline),
        };
        if (hosts->count)
            provider_command_filter(&command, EVENT_FILTER_TYPE_PID, hosts->pids + at,
                                    LESSER(hosts->count - at, MOST_FILTERED_PIDS) * sizeof *hosts->pids);
        ULONG code = provider_command_send(&command, ".NET's rundown");
        has_answered &= code == ERROR_SUCCESS || error_from_call(err, code, "asking .NET for", "its methods");
    }
    return has_answered;
}

/* Modules come first, since a runtime lists them last, and a rundown that is cut before them names nothing.
 * .NET lists the precompiled methods that have run, but .NET Framework every one that its images hold. */
static bool ask_for_methods(TRACEHANDLE session, const struct provider_hosts *hosts, int64_t timeout, struct error *err)
{
    struct provider_hosts modern = {.is_known = true};
    for (size_t i = 0; i < hosts->count; i++)
        if (process_has_module(hosts->pids[i], L"coreclr.dll"))
            modern.pids[modern.count++] = hosts->pids[i];
    bool is_whole = ask_for(session, MODULES, hosts, timeout, err);
    /* A process that does not even list its modules is stuck, and is not waited for at length. */
    timeout = is_whole ? LESSER(timeout, INT64_MAX / TIMEOUTS_A_PASS) * TIMEOUTS_A_PASS : timeout;
    is_whole &= ask_for(session, COMPILED_METHODS, hosts, timeout, err);
    return ask_for(session, PRECOMPILED_METHODS, &modern, timeout, err) && is_whole;
}

/* No event marks the end of every process's rundown. */
static bool wait_until_quiet(const char *name, int64_t timeout, struct error *err)
{
    int64_t deadline = time_add(clock_now(), timeout);
    struct logger_state state;
    for (ULONG before = ULONG_MAX; logger_query(name, &state, NULL) && state.buffers_written != before;) {
        if (clock_now() > deadline)
            return error_set(err, CAUSE_TIMEOUT, "it was still going on after snapshots.timeout");
        before = state.buffers_written;
        Sleep(QUIET_MILLISECONDS);
    }
    return true;
}

bool rundown_take_methods(const struct etw_profile *profile, const struct process_choice *choice, const char *path,
                          struct provider_hosts *asked, struct string_list *warnings)
{
    choose_hosts(choice, asked);
    if (asked->is_known && asked->count == 0)
        return false;
    const struct logger_spec *spec = &profile->loggers[ROLE_METHOD_RUNDOWN];
    struct logger_state state;
    struct error err;
    bool began = begin(spec, path, &state, &err);
    bool is_whole = began && ask_for_methods(state.handle, asked, profile->timeout, &err) &&
                    wait_until_quiet(spec->name, profile->timeout, &err);
    is_whole &= began && end(spec, path, profile->timeout, is_whole ? &err : NULL);
    if (!is_whole)
        string_list_addf(warnings, "Some .NET frames may lack their names, since the rundown is not whole: %s.",
                         err.message);
    return began;
}
