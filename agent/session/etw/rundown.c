#include "session/etw/rundown.h"

#include "base/timestamp.h"
#include "os/clock.h"
#include "session/etw/bounded_call.h"
#include "session/etw/enabling.h"
#include "session/etw/log_file.h"

#define MODULES_AND_METHODS 0x118 /* Loader, JIT and "now". None of them forces a collection. */
#define MOST_FILTERED_PIDS 8      /* ETW's limit. */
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
        return error_set(err, CAUSE_NO_SPACE, "it filled its %luMB; raise user.size, or name a target",
                         spec->file_megabytes);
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

static void choose_hosts(const struct rundown_choice *choice, struct provider_hosts *chosen)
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

static bool ask_for_methods(TRACEHANDLE session, const struct provider_hosts *hosts, int64_t deadline,
                            struct error *err)
{
    struct provider_command command = {
        .session = session,
        .provider = clr_rundown_provider_guid,
        .code = EVENT_CONTROL_CODE_ENABLE_PROVIDER,
        .level = TRACE_LEVEL_VERBOSE,
        .keywords = MODULES_AND_METHODS,
        .timeout_milliseconds = enabling_timeout(deadline),
    };
    if (hosts->count > 0 && hosts->count <= MOST_FILTERED_PIDS)
        provider_command_filter(&command, EVENT_FILTER_TYPE_PID, hosts->pids, hosts->count * sizeof *hosts->pids);
    ULONG code = provider_command_send(&command, ".NET's rundown");
    return code == ERROR_SUCCESS || error_from_call(err, code, "asking .NET for", "its methods");
}

/* No event marks the end of every process's rundown. */
static bool wait_until_quiet(const char *name, int64_t deadline, struct error *err)
{
    struct logger_state state;
    for (ULONG before = ULONG_MAX; logger_query(name, &state, NULL) && state.buffers_written != before;) {
        if (clock_now() > deadline)
            return error_set(err, CAUSE_TIMEOUT, "it was still going on after snapshots.timeout");
        before = state.buffers_written;
        Sleep(QUIET_MILLISECONDS);
    }
    return true;
}

bool rundown_take_methods(const struct etw_profile *profile, const struct rundown_choice *choice, const char *path,
                          struct provider_hosts *asked, struct string_list *warnings)
{
    choose_hosts(choice, asked);
    if (asked->is_known && asked->count == 0)
        return false;
    const struct logger_spec *spec = &profile->loggers[ROLE_METHOD_RUNDOWN];
    int64_t deadline = time_add(clock_now(), profile->timeout);
    struct logger_state state;
    struct error err;
    bool began = begin(spec, path, &state, &err);
    bool is_whole =
        began && ask_for_methods(state.handle, asked, deadline, &err) && wait_until_quiet(spec->name, deadline, &err);
    is_whole &= began && end(spec, path, profile->timeout, is_whole ? &err : NULL);
    if (!is_whole)
        string_list_addf(warnings, "Some .NET frames may lack their names, since the rundown is not whole: %s.",
                         err.message);
    return began;
}
