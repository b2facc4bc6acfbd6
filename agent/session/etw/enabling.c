#include "session/etw/enabling.h"

#include "base/array.h"
#include "base/timestamp.h"
#include "format/etl/type_names.h"
#include "os/clock.h"
#include "session/etw/bounded_call.h"
#include "session/etw/late_arguments.h"
#include <stdlib.h>
#include <wchar.h>

#define THREAD_STACK_SIZE (256 * 1024)
#define CLR_TYPE_KEYWORD 0x80000u
#define CLR_TYPE_NAMES_KEYWORD 0x1000000u
#define LOWEST_SESSION_BIT 44
#define HIGHEST_SESSION_BIT 47

/* What explains nothing without its stack: GCAllocationTick, GCTriggered, ExceptionThrown, ContentionStart and
 * WaitHandleWaitStart. */
static const USHORT runtime_stack_ids[] = {10, 35, 80, 81, 301};

/* One provider's calls. Each runs on a thread of its own, so that a stuck provider delays no other. */
struct enabling {
    const struct etw_profile *profile;
    const struct etw_provider *provider;
    struct enabling_sessions sessions;
    bool was_in_tap, leaves_user_alone, renews;
    int64_t deadline;
    ULONG result;
    LSTATUS publishing_result;
    HANDLE thread;
};

static struct enabling plan_enabling(const struct etw_profile *profile, const struct etw_provider *provider,
                                     struct enabling_sessions sessions)
{
    return (struct enabling){profile, provider, sessions, .deadline = time_add(clock_now(), profile->timeout)};
}

ULONG enabling_timeout(int64_t deadline)
{
    return (ULONG)LESSER(GREATER(clock_milliseconds_until(deadline), 1), INT32_MAX);
}

/* The runtime's layouts are built into every reader, and its manifest is some 500KB from each process. */
static bool is_runtime(const struct etw_provider *provider)
{
    return guid_equal(&provider->identity.guid, &clr_provider_guid);
}

static bool describes_types(const struct etw_provider *provider)
{
    return is_runtime(provider) && provider->keywords & CLR_TYPE_KEYWORD;
}

static bool may_send_manifest(const struct etw_provider *provider)
{
    return !provider->identity.is_registered && !provider->identity.is_classic && !is_runtime(provider);
}

static bool sends_manifest_to_tap(const struct etw_profile *profile, const struct etw_provider *provider)
{
    return profile->caches_manifests && may_send_manifest(provider);
}

static bool is_in_tap(const struct etw_profile *profile, const struct etw_provider *provider)
{
    return provider->is_tapped || sends_manifest_to_tap(profile, provider) || describes_types(provider);
}

static struct provider_command enable_command(const struct enabling *job, TRACEHANDLE session)
{
    const struct etw_profile *profile = job->profile;
    struct provider_command command = {.session = session,
                                       .provider = job->provider->identity.guid,
                                       .code = EVENT_CONTROL_CODE_ENABLE_PROVIDER,
                                       .level = job->provider->level,
                                       .keywords = job->provider->keywords};
    if (job->provider->is_scoped && profile->executables[0])
        provider_command_filter(&command, EVENT_FILTER_TYPE_EXECUTABLE_NAME, profile->executables,
                                (wcslen(profile->executables) + 1) * sizeof(wchar_t));
    return command;
}

static void filter_by_ids(struct provider_command *command, ULONG type, const USHORT *ids, size_t count)
{
    struct etw_id_filter filter = {.filter_in = TRUE, .count = (USHORT)count};
    memcpy(filter.ids, ids, count * sizeof *ids);
    provider_command_filter(command, type, &filter, offsetof(struct etw_id_filter, ids) + count * sizeof *ids);
}

/* At worst the provider goes on writing what is no longer wanted. */
static void disable(TRACEHANDLE session, const struct etw_provider *provider)
{
    struct provider_command command = {session, provider->identity.guid, .code = EVENT_CONTROL_CODE_DISABLE_PROVIDER};
    provider_command_send(&command, provider->name);
}

/* The one that the session has already, or else a free one; 0 for none. Other tools choose from the lowest up. */
static int choose_session_bit(const struct provider_command *request, bool is_tap)
{
    struct provider_hosts hosts;
    provider_find_hosts(&request->provider, &hosts);
    uint64_t taken = 0, own = 0;
    for (size_t i = 0; i < hosts.session_count; i++)
        *(hosts.sessions[i].number == session_number(request->session) ? &own : &taken) |= hosts.sessions[i].match_all;
    uint64_t usable = own ? own : ~taken;
    for (int bit = HIGHEST_SESSION_BIT - (is_tap && !own); bit >= LOWEST_SESSION_BIT; bit--)
        if (usable >> bit & 1)
            return bit;
    return 0;
}

/* .NET Framework refuses arguments from a session that does not claim one of four keywords, and name it among them.
 * Every session gives the arguments: some EventSources take an enable without them as a request to forget them. */
static ULONG give_arguments(struct enabling *job, struct provider_command *request)
{
    const struct etw_provider *provider = job->provider;
    bool may_be_event_source = !provider->identity.is_registered || provider->identity.is_user_mode;
    int bit = may_be_event_source && !is_runtime(provider)
                  ? choose_session_bit(request, request->session == job->sessions.tap)
                  : 0;
    struct buffer arguments = {0};
    buffer_append(&arguments, provider->arguments, provider->arguments_size);
    if (bit) {
        request->match_all = UINT64_C(1) << bit;
        buffer_printf(&arguments, "EtwSessionKeyword%c%d%c", 0, bit, 0);
    }
    LSTATUS code =
        arguments.failed ? ERROR_OUTOFMEMORY : late_arguments_publish(request->session, &request->provider, &arguments);
    bool fits = !arguments.failed && arguments.size <= FILTER_MAX_BYTES;
    if (fits)
        provider_command_filter(request, 0, arguments.data, arguments.size);
    buffer_free(&arguments);
    job->publishing_result = code ? code : job->publishing_result;
    return fits ? ERROR_SUCCESS : (ULONG)code;
}

static ULONG send_request(struct enabling *job, struct provider_command request)
{
    const struct etw_provider *provider = job->provider;
    bool is_enable = request.code == EVENT_CONTROL_CODE_ENABLE_PROVIDER;
    ULONG result = is_enable && provider->arguments_size ? give_arguments(job, &request) : ERROR_SUCCESS;
    if (result != ERROR_SUCCESS)
        return result;
    request.timeout_milliseconds = enabling_timeout(job->deadline);
    result = provider_command_send(&request, provider->name);
    /* Windows may refuse a new level while no process has the provider. Then there are no events to miss either. */
    if (result == ERROR_INVALID_FUNCTION && is_enable) {
        disable(request.session, provider);
        result = provider_command_send(&request, provider->name);
    }
    /* To the caller it is a provider that is late. The call itself is named for as long as it is out. */
    if (result == CALL_UNANSWERED)
        return ERROR_TIMEOUT;
    bool has_no_host = request.code == EVENT_CONTROL_CODE_CAPTURE_STATE && result == ERROR_WMI_GUID_NOT_FOUND;
    return has_no_host ? ERROR_SUCCESS : result;
}

static void keep_result(struct enabling *job, ULONG result)
{
    if (result != ERROR_SUCCESS && (job->result == ERROR_SUCCESS || job->result == ERROR_TIMEOUT))
        job->result = result;
}

/* It waits, since an EventSource that finds the session back before it has seen it gone sees no change. */
static void leave(struct enabling *job, TRACEHANDLE session)
{
    struct provider_command request = {session, job->provider->identity.guid,
                                       .code = EVENT_CONTROL_CODE_DISABLE_PROVIDER};
    ULONG result = send_request(job, request);
    keep_result(job, result == ERROR_WMI_GUID_NOT_FOUND ? ERROR_SUCCESS : result);
}

static void enable_in_tap(struct enabling *job)
{
    const struct etw_provider *provider = job->provider;
    struct provider_command request = enable_command(job, job->sessions.tap);
    if (!provider->is_tapped && describes_types(provider)) {
        filter_by_ids(&request, EVENT_FILTER_TYPE_EVENT_ID, &(USHORT){ETL_BULK_TYPE_ID}, 1);
        request.keywords &= CLR_TYPE_KEYWORD | CLR_TYPE_NAMES_KEYWORD;
    } else if (!provider->is_tapped) {
        /* TraceLogging ignores the filter, so ask for as little as still lets a manifest through. */
        filter_by_ids(&request, EVENT_FILTER_TYPE_EVENT_ID, &(USHORT){ETL_MANIFEST_EVENT_ID}, 1);
        request.level = TRACE_LEVEL_CRITICAL;
        request.keywords &= ~request.keywords + 1;
    } else if (is_runtime(provider) && provider->tapped_keywords) {
        request.keywords &= provider->tapped_keywords | CLR_TYPE_KEYWORD | CLR_TYPE_NAMES_KEYWORD;
    }
    keep_result(job, send_request(job, request));
}

static void enable_in_recording(struct enabling *job)
{
    struct provider_command request = enable_command(job, job->sessions.user);
    request.with_stacks = job->provider->stacks != STACKS_NONE;
    ULONG result = ERROR_INVALID_PARAMETER;
    if (job->provider->stacks == STACKS_OF_CAUSES) {
        struct provider_command chosen = request;
        filter_by_ids(&chosen, EVENT_FILTER_TYPE_STACKWALK, runtime_stack_ids, COUNT_OF(runtime_stack_ids));
        result = send_request(job, chosen);
    }
    /* Microsoft's documents disagree on whether Server 2016 has that filter. */
    keep_result(job, result == ERROR_INVALID_PARAMETER ? send_request(job, request) : result);
}

/* It is not documented whether CAPTURE_STATE works without an enable just before it; Microsoft's own tools send one.
 * Both carry the session's own level and keywords, so nothing widens. */
static void enable_and_ask_for_state(struct enabling *job)
{
    enable_in_recording(job);
    struct provider_command request = enable_command(job, job->sessions.user);
    request.code = EVENT_CONTROL_CODE_CAPTURE_STATE;
    if (!is_runtime(job->provider) && !job->provider->identity.is_classic)
        keep_result(job, send_request(job, request));
}

static bool uses_tap(const struct enabling *job)
{
    return job->sessions.tap && is_in_tap(job->profile, job->provider);
}

static DWORD WINAPI run_enabling(void *context)
{
    struct enabling *job = context;
    /* The tap is the one to go and come where it can be, so that the recording goes on. It then brings along what the
     * recording asks for by that time. */
    if (job->renews && uses_tap(job) && job->sessions.user)
        enable_in_recording(job);
    if (job->sessions.tap && job->was_in_tap && (job->renews || !uses_tap(job)))
        leave(job, job->sessions.tap);
    if (job->renews && !uses_tap(job) && job->sessions.user)
        leave(job, job->sessions.user);
    /* The recording comes last, so that it wins a provider that turns out to be classic. */
    if (uses_tap(job))
        enable_in_tap(job);
    if (job->sessions.user && !job->leaves_user_alone)
        enable_and_ask_for_state(job);
    return 0;
}

static void run_all(struct enabling *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        jobs[i].thread =
            CreateThread(NULL, THREAD_STACK_SIZE, run_enabling, &jobs[i], STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
        if (!jobs[i].thread)
            run_enabling(&jobs[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (jobs[i].thread)
            WaitForSingleObject(jobs[i].thread, INFINITE);
        handle_close(jobs[i].thread);
    }
}

static void explain(const struct enabling *job, const char *doing, struct error *err)
{
    error_from_win32(err, job->result, "%s %s", doing, job->provider->name);
    if (job->result == (ULONG)job->publishing_result)
        error_advise(err, "its arguments are too long for ETW and go through the registry, so use an elevated prompt");
    else if (job->result == ERROR_NO_SYSTEM_RESOURCES)
        error_advise(err, "a provider serves 8 sessions at most, and flightrec needs 2: `flightrec sessions` lists "
                          "them, and `logman stop NAME -ets` stops one");
    else if (job->result == ERROR_ACCESS_DENIED)
        error_advise(err, "use an elevated prompt; a few providers, such as the security log's, are closed even to "
                          "administrators");
    else
        error_advise(err, "check its name, keywords and level with `logman query providers`");
}

static bool asks_the_same(const struct etw_provider *a, const struct etw_provider *b)
{
    return a->keywords == b->keywords && a->level == b->level && a->arguments_size == b->arguments_size &&
           memcmp(a->arguments, b->arguments, a->arguments_size) == 0;
}

/* False when there is nothing to do. */
static bool plan_change(struct enabling *job, const struct etw_profile *before)
{
    const struct etw_provider *now = job->provider, *old = profile_find_provider(before, &now->identity.guid);
    if (!old)
        return true;
    bool may_be_event_source = may_send_manifest(now) || (now->identity.is_user_mode && !is_runtime(now));
    job->was_in_tap = is_in_tap(before, old);
    job->renews =
        may_be_event_source && (!asks_the_same(old, now) || (now->arguments_size && job->was_in_tap && !uses_tap(job)));
    job->leaves_user_alone = !job->renews && asks_the_same(old, now) && old->stacks == now->stacks;
    return !job->leaves_user_alone || old->is_tapped != now->is_tapped || old->tapped_keywords != now->tapped_keywords;
}

static void withdraw_what_has_gone(const struct etw_profile *profile, const struct etw_profile *before,
                                   struct enabling_sessions sessions)
{
    const TRACEHANDLE handles[] = {sessions.tap, sessions.user};
    for (size_t i = 0; i < before->provider_count; i++) {
        const struct guid *identity = &before->providers[i].identity.guid;
        const struct etw_provider *now = profile_find_provider(profile, identity);
        for (size_t which = 0; which < COUNT_OF(handles); which++) {
            if (handles[which] && before->providers[i].arguments_size && !(now && now->arguments_size))
                late_arguments_withdraw(handles[which], identity);
            if (handles[which] && !now)
                disable(handles[which], &before->providers[i]);
        }
    }
}

static void add_to_outcome(const struct enabling *job, const struct etw_profile *before, struct enabling_outcome *out)
{
    const struct etw_provider *provider = job->provider;
    if (job->result == ERROR_TIMEOUT)
        string_list_add_once(&out->late, provider->name);
    else if (job->result != ERROR_SUCCESS && !out->failure.cause)
        explain(job, "enabling", &out->failure);
    if (job->publishing_result) {
        error_from_win32(&out->unpublished, (DWORD)job->publishing_result,
                         "writing the arguments of %s to the registry", provider->name);
        error_advise(&out->unpublished, "use an elevated prompt, or restart the agent after the application");
    }
    const struct etw_provider *old = job->renews ? profile_find_provider(before, &provider->identity.guid) : NULL;
    out->has_gap |= old && (!uses_tap(job) || (old->arguments_size && provider->arguments_size));
    out->has_tap_gap |= old && old->is_tapped && provider->is_tapped;
}

bool providers_enable(const struct etw_profile *profile, const struct etw_profile *before,
                      struct enabling_sessions sessions, struct enabling_outcome *outcome)
{
    /* First, or a renewal would find the old arguments in the registry. */
    if (before)
        withdraw_what_has_gone(profile, before, sessions);
    struct enabling jobs[PROFILE_MAX_PROVIDERS];
    size_t count = 0;
    for (size_t i = 0; i < profile->provider_count; i++) {
        jobs[count] = plan_enabling(profile, &profile->providers[i], sessions);
        count += !before || plan_change(&jobs[count], before);
    }
    run_all(jobs, count);
    for (size_t i = 0; i < count; i++)
        add_to_outcome(&jobs[i], before, outcome);
    return outcome->failure.cause == CAUSE_NONE;
}

bool provider_renew(const struct etw_profile *profile, const struct etw_provider *provider,
                    struct enabling_sessions sessions)
{
    struct enabling job = plan_enabling(profile, provider, sessions);
    job.renews = true;
    job.was_in_tap = uses_tap(&job);
    run_enabling(&job);
    return job.result == ERROR_SUCCESS || job.result == ERROR_TIMEOUT;
}

void providers_request_state(const struct etw_profile *profile, TRACEHANDLE user, struct string_list *warnings)
{
    struct enabling jobs[PROFILE_MAX_PROVIDERS];
    size_t count = 0;
    for (size_t i = 0; i < profile->provider_count; i++)
        if (!is_runtime(&profile->providers[i]) && !profile->providers[i].identity.is_classic)
            jobs[count++] = plan_enabling(profile, &profile->providers[i], (struct enabling_sessions){.user = user});
    run_all(jobs, count);
    for (size_t i = 0; i < count; i++) {
        struct error failure;
        if (jobs[i].result == ERROR_TIMEOUT) {
            string_list_addf(warnings, "%s did not answer the request for its manifest and state within %s.",
                             jobs[i].provider->name, duration_text(profile->timeout).text);
        } else if (jobs[i].result != ERROR_SUCCESS) {
            explain(&jobs[i], "asking for the manifest and state of", &failure);
            string_list_add(warnings, failure.message);
        }
    }
}
