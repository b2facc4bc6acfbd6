#include "session/etw/enabling.h"

#include "base/array.h"
#include "base/timestamp.h"
#include "format/etl/type_names.h"
#include "os/clock.h"
#include "session/etw/bounded_call.h"
#include "session/etw/late_arguments.h"
#include <stdlib.h>

#define ERRAND_STACK_SIZE (256 * 1024)
#define CLR_TYPE_KEYWORD 0x80000u
#define CLR_TYPE_NAMES_KEYWORD 0x1000000u

/* One provider's calls. Each runs on a thread of its own, so that a stuck provider delays no other. */
struct errand {
    const struct etw_provider *provider;
    struct enabling_sessions sessions;
    bool with_stacks, taps_manifests, was_tapped, leaves_user_alone;
    int64_t deadline;
    ULONG result;
    HANDLE thread;
};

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

static struct provider_command enable_command(const struct etw_provider *provider, TRACEHANDLE session)
{
    return (struct provider_command){.session = session,
                                     .provider = provider->identity.guid,
                                     .code = EVENT_CONTROL_CODE_ENABLE_PROVIDER,
                                     .level = provider->level,
                                     .keywords = provider->keywords};
}

static void admit_only(struct provider_command *command, USHORT id)
{
    struct etw_id_filter ids = {.filter_in = TRUE, .count = 1, .ids = {id}};
    provider_command_filter(command, EVENT_FILTER_TYPE_EVENT_ID, &ids, offsetof(struct etw_id_filter, ids) + sizeof id);
}

/* At worst the provider goes on writing what is no longer wanted. */
static void disable(TRACEHANDLE session, const struct etw_provider *provider)
{
    struct provider_command command = {session, provider->identity.guid, .code = EVENT_CONTROL_CODE_DISABLE_PROVIDER};
    provider_command_send(&command, provider->name);
}

static void send_request(struct errand *errand, struct provider_command request)
{
    const struct etw_provider *provider = errand->provider;
    /* Every session gives the arguments: some EventSources take an enable without them as a request to forget them. */
    if (provider->arguments_size && request.code == EVENT_CONTROL_CODE_ENABLE_PROVIDER) {
        late_arguments_publish(request.session, provider);
        provider_command_filter(&request, 0, provider->arguments, provider->arguments_size);
    }
    request.timeout_milliseconds = enabling_timeout(errand->deadline);
    ULONG result = provider_command_send(&request, provider->name);
    /* Windows may refuse a new level while no process has the provider. Then there are no events to miss either. */
    if (result == ERROR_INVALID_FUNCTION && request.code == EVENT_CONTROL_CODE_ENABLE_PROVIDER) {
        disable(request.session, provider);
        result = provider_command_send(&request, provider->name);
    }
    /* To the caller it is a provider that is late. The call itself is named for as long as it is out. */
    if (result == CALL_UNANSWERED)
        result = ERROR_TIMEOUT;
    bool has_no_host = request.code == EVENT_CONTROL_CODE_CAPTURE_STATE && result == ERROR_WMI_GUID_NOT_FOUND;
    if (result != ERROR_SUCCESS && !has_no_host && (errand->result == ERROR_SUCCESS || errand->result == ERROR_TIMEOUT))
        errand->result = result;
}

static void enable_in_tap(struct errand *errand)
{
    const struct etw_provider *provider = errand->provider;
    struct provider_command request = enable_command(provider, errand->sessions.tap);
    if (!provider->is_tapped && errand->taps_manifests && may_send_manifest(provider)) {
        /* TraceLogging ignores the filter, so ask for as little as still lets a manifest through. */
        admit_only(&request, ETL_MANIFEST_EVENT_ID);
        request.level = TRACE_LEVEL_CRITICAL;
        request.keywords &= ~request.keywords + 1;
    } else if (!provider->is_tapped && describes_types(provider)) {
        admit_only(&request, ETL_BULK_TYPE_ID);
        request.keywords &= CLR_TYPE_KEYWORD | CLR_TYPE_NAMES_KEYWORD;
    } else if (!provider->is_tapped && errand->was_tapped) {
        request.code = EVENT_CONTROL_CODE_DISABLE_PROVIDER;
    } else if (!provider->is_tapped) {
        return;
    }
    send_request(errand, request);
}

/* It is not documented whether CAPTURE_STATE works without an enable just before it; Microsoft's own tools send one.
 * Both carry the session's own level and keywords, so nothing widens. */
static void enable_in_recording(struct errand *errand)
{
    const struct etw_provider *provider = errand->provider;
    struct provider_command request = enable_command(provider, errand->sessions.user);
    request.with_stacks = errand->with_stacks;
    send_request(errand, request);
    request.code = EVENT_CONTROL_CODE_CAPTURE_STATE;
    if (!is_runtime(provider) && !provider->identity.is_classic)
        send_request(errand, request);
}

static DWORD WINAPI run_errand(void *context)
{
    struct errand *errand = context;
    /* The recording comes last, so that it wins a provider that turns out to be classic. */
    if (errand->sessions.tap)
        enable_in_tap(errand);
    if (errand->sessions.user && !errand->leaves_user_alone)
        enable_in_recording(errand);
    return 0;
}

static void run_errands(struct errand *errands, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        errands[i].thread =
            CreateThread(NULL, ERRAND_STACK_SIZE, run_errand, &errands[i], STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
        if (!errands[i].thread)
            run_errand(&errands[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (errands[i].thread)
            WaitForSingleObject(errands[i].thread, INFINITE);
        handle_close(errands[i].thread);
    }
}

static bool explain(const struct errand *errand, const char *doing, struct error *err)
{
    error_from_win32(err, errand->result, "%s %s", doing, errand->provider->name);
    if (errand->result == ERROR_NO_SYSTEM_RESOURCES)
        return error_advise(err, "a provider serves 8 sessions at most, and flightrec needs 2: `flightrec sessions` "
                                 "lists them, and `logman stop NAME -ets` stops one");
    if (errand->result == ERROR_ACCESS_DENIED)
        return error_advise(err, "use an elevated prompt; a few providers, such as the security log's, are closed "
                                 "even to administrators");
    return error_advise(err, "check its name, keywords and level with `logman query providers`");
}

static bool is_recorded_alike(const struct etw_provider *a, const struct etw_provider *b)
{
    return a->keywords == b->keywords && a->level == b->level && a->arguments_size == b->arguments_size &&
           memcmp(a->arguments, b->arguments, a->arguments_size) == 0;
}

static void disable_those_gone(const struct etw_profile *profile, const struct etw_profile *before,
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

bool providers_enable(const struct etw_profile *profile, const struct etw_profile *before,
                      struct enabling_sessions sessions, struct string_list *late, struct error *err)
{
    struct errand errands[PROFILE_MAX_PROVIDERS];
    size_t count = 0;
    for (size_t i = 0; i < profile->provider_count; i++) {
        const struct etw_provider *provider = &profile->providers[i];
        const struct etw_provider *old = before ? profile_find_provider(before, &provider->identity.guid) : NULL;
        bool is_alike = old && is_recorded_alike(old, provider) && before->user_stacks == profile->user_stacks;
        if (!is_alike || old->is_tapped != provider->is_tapped)
            errands[count++] = (struct errand){.provider = provider,
                                               .sessions = sessions,
                                               .with_stacks = profile->user_stacks,
                                               .taps_manifests = profile->caches_manifests,
                                               .was_tapped = old && (old->is_tapped || describes_types(old)),
                                               .leaves_user_alone = is_alike,
                                               .deadline = time_add(clock_now(), profile->timeout)};
    }
    run_errands(errands, count);
    if (before)
        disable_those_gone(profile, before, sessions);

    bool enabled = true;
    for (size_t i = 0; i < count; i++) {
        if (errands[i].result == ERROR_TIMEOUT)
            string_list_add_once(late, errands[i].provider->name);
        else if (errands[i].result != ERROR_SUCCESS && enabled)
            enabled = explain(&errands[i], "enabling", err);
    }
    return enabled;
}

void providers_request_state(const struct etw_profile *profile, TRACEHANDLE user, struct string_list *warnings)
{
    struct errand errands[PROFILE_MAX_PROVIDERS];
    size_t count = 0;
    for (size_t i = 0; i < profile->provider_count; i++)
        if (!is_runtime(&profile->providers[i]) && !profile->providers[i].identity.is_classic)
            errands[count++] = (struct errand){.provider = &profile->providers[i],
                                               .sessions = {.user = user},
                                               .with_stacks = profile->user_stacks,
                                               .deadline = time_add(clock_now(), profile->timeout)};
    run_errands(errands, count);

    for (size_t i = 0; i < count; i++) {
        struct error failure;
        if (errands[i].result == ERROR_TIMEOUT) {
            string_list_addf(warnings, "%s did not answer the request for its manifest and state within %s.",
                             errands[i].provider->name, duration_text(profile->timeout).text);
        } else if (errands[i].result != ERROR_SUCCESS) {
            explain(&errands[i], "asking for the manifest and state of", &failure);
            string_list_add(warnings, failure.message);
        }
    }
}
