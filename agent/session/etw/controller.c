#include "session/etw/controller.h"

#include "base/array.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "session/etw/enabling.h"
#include "session/etw/kernel_flags.h"
#include "session/etw/late_arguments.h"
#include "session/etw/log_file.h"
#include "session/etw/noise.h"
#include "session/etw/ring_folder.h"
#include "session/etw/saving.h"
#include <stdlib.h>

#define FIRST_PAUSE SECOND
#define LONGEST_PAUSE MINUTE
#define SAMPLING_PERIOD (30 * SECOND)

static void init_recordings(struct controller *controller)
{
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        recording_free(&controller->recordings[kind]);
        recording_init(&controller->recordings[kind], kind, &controller->profile->loggers[kind], controller->folder,
                       &controller->losses);
    }
}

bool controller_init(struct controller *controller, const struct session_plan *plan, struct etw_profile *profile,
                     struct error *err)
{
    *controller =
        (struct controller){.profile = profile, .folder = ring_folder_path(plan), .is_aside = plan->aside != 0};
    init_recordings(controller);
    return controller->folder || error_no_memory(err);
}

void controller_free(struct controller *controller)
{
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++)
        recording_free(&controller->recordings[kind]);
    string_list_free(&controller->enabling.late);
    other_sessions_free(&controller->others);
    buffer_free(&controller->losses);
    free(controller->folder);
    free(controller->profile);
}

static bool stop_stray(const char *name, struct string_list *stopped, struct error *err)
{
    struct logger_state last;
    if (!logger_stop(name, &last, err))
        return false;
    if (!last.granted.buffer_kilobytes)
        return true;
    late_arguments_withdraw_all(last.handle);
    return !stopped || string_list_addf(stopped, "the ETW session %s", name) || error_no_memory(err);
}

bool controller_adopt(struct controller *controller, struct string_list *stopped, struct error *err)
{
    if (!etw_check_working(err) || !ring_folder_check_format(controller->folder, err))
        return false;
    if (controller->is_aside)
        return recording_adopt_files(&controller->recordings[SESSION_KERNEL], err) &&
               recording_adopt_files(&controller->recordings[SESSION_USER], err);
    /* A session with CPU samples needs it to start and for every update, a switch of file included. */
    win32_enable_privilege(L"SeSystemProfilePrivilege");
    for (enum logger_role role = ROLE_TAP; role < ROLE_COUNT; role++)
        if (!stop_stray(controller->profile->loggers[role].name, stopped, err))
            return false;
    return recording_adopt(&controller->recordings[SESSION_KERNEL], err) &&
           recording_adopt(&controller->recordings[SESSION_USER], err);
}

static struct enabling_sessions running_sessions(const struct controller *controller)
{
    const struct recording *user = &controller->recordings[SESSION_USER];
    return (struct enabling_sessions){.user = user->is_running ? user->state.handle : 0,
                                      .tap = controller->consumer ? controller->tap.handle : 0};
}

static void report_gap(struct controller *controller, enum loss_place place, int64_t since)
{
    struct loss loss = {SESSION_USER, place, 0, since, clock_now(), EVENT_NO_ID};
    buffer_append(&controller->losses, &loss, sizeof loss);
}

static void check_other_sessions(struct controller *controller)
{
    int64_t since = other_sessions_check(&controller->others, controller->profile, running_sessions(controller));
    if (since != TIME_NEVER)
        report_gap(controller, LOSS_RUNTIME, since);
}

static bool enable_providers(struct controller *controller, const struct etw_profile *before, bool in_user, bool in_tap)
{
    struct enabling_sessions sessions = running_sessions(controller);
    struct enabling_outcome *outcome = &controller->enabling;
    int64_t began = clock_now();
    string_list_free(&outcome->late);
    *outcome = (struct enabling_outcome){.unpublished = before ? outcome->unpublished : (struct error){0}};
    sessions = (struct enabling_sessions){in_user ? sessions.user : 0, in_tap ? sessions.tap : 0};
    bool enabled = providers_enable(controller->profile, before, sessions, outcome);
    if (outcome->has_gap || outcome->has_tap_gap)
        report_gap(controller, outcome->has_gap ? LOSS_RUNTIME : LOSS_TAP, began);
    check_other_sessions(controller);
    return enabled;
}

static void set_kernel_stacks(struct controller *controller)
{
    const struct recording *kernel = &controller->recordings[SESSION_KERNEL];
    ULONG flags = controller->profile->stack_flags;
    controller->stack_failure.cause = CAUSE_NONE;
    if (kernel->is_running && (flags || controller->stacks_file))
        kernel_stacks_enable(kernel->state.handle, flags, &controller->stack_failure);
    controller->stacks_file = flags ? kernel->live.number : 0;
}

/* No document says that they outlast a switch of file. */
static void keep_kernel_stacks(struct controller *controller)
{
    if (controller->stacks_file && controller->stacks_file != controller->recordings[SESSION_KERNEL].live.number)
        set_kernel_stacks(controller);
}

/* The kernel names a file when it is opened, which for a database was long ago. Without this, rules see no name. */
static void name_files_for_tap(struct controller *controller)
{
    const struct etw_profile *profile = controller->profile;
    if (controller->consumer && controller->tap.granted.mode & EVENT_TRACE_SYSTEM_LOGGER_MODE &&
        profile->loggers[ROLE_TAP].flags & EVENT_TRACE_FLAG_DISK_FILE_IO)
        kernel_files_request(controller->tap.handle, enabling_timeout(time_add(clock_now(), profile->timeout)), NULL);
}

static bool start_tap_session(struct controller *controller, struct error *err)
{
    const struct etw_profile *profile = controller->profile;
    struct logger_spec spec = profile->loggers[ROLE_TAP];
    controller->tap_narrowed.cause = CAUSE_NONE;
    if (spec.flags && logger_start(&spec, NULL, &controller->tap, &controller->tap_narrowed))
        return true;
    if (spec.flags && profile->kernel == CHOICE_YES && profile->taps_kernel)
        return error_set(err, controller->tap_narrowed.cause, "%s", controller->tap_narrowed.message);
    /* System loggers are few, and rules on providers work without one. */
    spec.mode &= ~(ULONG)EVENT_TRACE_SYSTEM_LOGGER_MODE;
    spec.flags = 0;
    return logger_start(&spec, NULL, &controller->tap, err);
}

static bool stop_tap(struct controller *controller, struct error *err)
{
    bool stopped = logger_stop(controller->profile->loggers[ROLE_TAP].name, NULL, err);
    if (controller->consumer)
        late_arguments_withdraw_all(controller->tap.handle);
    consumer_close(controller->consumer);
    controller->consumer = NULL;
    return stopped;
}

static bool start_tap(struct controller *controller, struct error *err)
{
    if (!start_tap_session(controller, err))
        return false;
    ULONG timeout = enabling_timeout(time_add(clock_now(), controller->profile->timeout));
    if (consumer_start(controller->inbox, controller->tap.handle, timeout, &controller->consumer, err))
        return true;
    stop_tap(controller, NULL);
    return false;
}

/* Its providers are not enabled yet. On failure the outage says why. */
static bool start_session(struct controller *controller, enum logger_role role)
{
    struct outage *outage = &controller->outages[role];
    if (role == ROLE_KERNEL)
        sampling_keep(&controller->sampling, controller->profile, controller->folder);
    bool started = role == ROLE_TAP
                       ? start_tap(controller, &outage->cause)
                       : recording_start(&controller->recordings[role], controller->profile->min_free, &outage->cause);
    outage->pause = started ? 0 : LESSER(GREATER(2 * outage->pause, FIRST_PAUSE), LONGEST_PAUSE);
    outage->retry_at = clock_now() + outage->pause;
    if (started)
        outage->cause.cause = CAUSE_NONE;
    if (started && role == ROLE_KERNEL)
        set_kernel_stacks(controller);
    if (started && role == ROLE_TAP)
        name_files_for_tap(controller);
    return started;
}

static bool replace_leftovers(struct controller *controller, struct error *err)
{
    bool removed = controller_adopt(controller, NULL, err) && controller_stop(controller, err);
    init_recordings(controller);
    buffer_clear(&controller->losses);
    return removed && ring_folder_create(controller->folder, err) &&
           recording_pass_over_files(&controller->recordings[SESSION_KERNEL], err) &&
           recording_pass_over_files(&controller->recordings[SESSION_USER], err);
}

/* The rundown that a system logger begins with would be the first thing overwritten. */
static void keep_first_rundown(struct controller *controller)
{
    struct recording *kernel = &controller->recordings[SESSION_KERNEL];
    if (!kernel->is_running || kernel->history.is_in_memory)
        return;
    kernel->live.is_rundown = true;
    if (!recording_cut(kernel, NULL))
        kernel->live.is_rundown = false;
    keep_kernel_stacks(controller);
}

bool controller_start(struct controller *controller, struct inbox *inbox, struct error *err)
{
    controller->inbox = inbox;
    if (!replace_leftovers(controller, err))
        return false;
    enum choice kernel = controller->profile->kernel;
    for (enum logger_role role = kernel == CHOICE_NO ? ROLE_USER : ROLE_KERNEL; role < STANDING_ROLES; role++) {
        const struct error *cause = &controller->outages[role].cause;
        if (start_session(controller, role))
            continue;
        if (role != ROLE_KERNEL || kernel == CHOICE_YES)
            return error_set(err, cause->cause, "%s", cause->message);
        log_warning("going on without kernel events: %s", cause->message);
    }
    controller->tap_seen_at = clock_now();
    if (!enable_providers(controller, NULL, true, true))
        return error_set(err, controller->enabling.failure.cause, "%s", controller->enabling.failure.message);
    keep_first_rundown(controller);
    return true;
}

static void restart(struct controller *controller, enum logger_role role)
{
    struct outage *outage = &controller->outages[role];
    if (clock_now() < outage->retry_at || !start_session(controller, role))
        return;
    outage->restarts++;
    log_warning("the ETW session %s was not running, and has been started again",
                controller->profile->loggers[role].name);
    if (role != ROLE_KERNEL)
        enable_providers(controller, NULL, role == ROLE_USER, role == ROLE_TAP);
}

static void poll_tap(struct controller *controller)
{
    struct error failure = {0};
    if (controller->consumer && !consumer_has_ended(controller->consumer) &&
        (logger_query(controller->profile->loggers[ROLE_TAP].name, &controller->tap, &failure) ||
         failure.cause != CAUSE_MISSING)) {
        controller->tap_seen_at = clock_now();
        return;
    }
    stop_tap(controller, NULL);
    restart(controller, ROLE_TAP);
    report_gap(controller, LOSS_TAP, controller->tap_seen_at);
    controller->tap_seen_at = clock_now();
}

bool controller_is_saving(struct controller *controller)
{
    AcquireSRWLockShared(&controller->savings_lock);
    bool is_saving = controller->savings != NULL;
    ReleaseSRWLockShared(&controller->savings_lock);
    return is_saving;
}

static void prune(struct controller *controller, enum session_kind kind)
{
    struct recording *recording = &controller->recordings[kind];
    struct etw_history *history = &recording->history;
    if (!controller_is_saving(controller)) {
        struct string_list warnings = {0};
        etw_history_seal(history, time_add(clock_now(), controller->profile->timeout), &warnings);
        for (size_t i = 0; i < warnings.count; i++)
            log_warning("%s", warnings.items[i]);
        string_list_free(&warnings);
    }
    size_t start = etw_history_start(history, UINT32_MAX, recording_live_bytes(recording));
    AcquireSRWLockShared(&controller->savings_lock);
    for (const struct saving *saving = controller->savings; saving; saving = saving->next)
        start = LESSER(start, etw_history_start(history, saving->pinned[kind], 0));
    ReleaseSRWLockShared(&controller->savings_lock);
    etw_history_prune(history, start);
}

static void sample_noise(struct controller *controller, struct recording *recording)
{
    if (!recording->live.path || !recording->live_buffers || clock_now() - recording->sampled_at < SAMPLING_PERIOD)
        return;
    recording->sampled_at = clock_now();
    noise_sample(recording->live.path, recording->live_buffers, controller->profile, &recording->sample);
}

void controller_poll(struct controller *controller)
{
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        bool is_wanted = kind != SESSION_KERNEL || controller->profile->kernel != CHOICE_NO;
        if (!recording_check(&controller->recordings[kind]) && is_wanted)
            restart(controller, (enum logger_role)kind);
        prune(controller, kind);
        sample_noise(controller, &controller->recordings[kind]);
    }
    poll_tap(controller);
    keep_kernel_stacks(controller);
    if (controller->recordings[SESSION_KERNEL].is_running)
        sampling_keep(&controller->sampling, controller->profile, controller->folder);
    check_other_sessions(controller);
}

void controller_reconfigure(struct controller *controller, struct etw_profile *profile)
{
    struct etw_profile *before = controller->profile;
    struct recording *kernel = &controller->recordings[SESSION_KERNEL];
    const struct logger_spec *tap = &profile->loggers[ROLE_TAP];
    controller_poll(controller); /* The handle of a session that has stopped may be someone else's by now. */
    controller->profile = profile;
    /* Samples never come at the machine's high rate: it is lowered before they begin, and raised after they end. */
    if (profile->sample_rate && kernel->is_running)
        sampling_keep(&controller->sampling, profile, controller->folder);
    if (kernel->spec.flags != profile->loggers[ROLE_KERNEL].flags)
        recording_set_flags(kernel, profile->loggers[ROLE_KERNEL].flags);
    if (profile->stack_flags != before->stack_flags)
        set_kernel_stacks(controller);
    if (!profile->sample_rate)
        sampling_keep(&controller->sampling, profile, controller->folder);
    if (controller->consumer && (controller->tap.granted.mode & EVENT_TRACE_SYSTEM_LOGGER_MODE) &&
        tap->flags != before->loggers[ROLE_TAP].flags)
        logger_update(tap->name, tap->flags, NULL, &controller->tap_narrowed);
    if (tap->flags & ~before->loggers[ROLE_TAP].flags & EVENT_TRACE_FLAG_DISK_FILE_IO)
        name_files_for_tap(controller);
    bool had_failed = controller->enabling.failure.cause != CAUSE_NONE;
    enable_providers(controller, before, true, true);
    if (had_failed)
        enable_providers(controller, NULL, true, true);
    free(before);
}

bool controller_cut(struct controller *controller, enum session_kind kind, struct error *err)
{
    struct recording *recording = &controller->recordings[kind];
    for (int attempt = 0; attempt < 2 && recording->is_running; attempt++)
        if (recording_cut(recording, err))
            return true;
    /* Stopping would throw a memory ring away. On a disk that is full or stuck there would be no starting again. */
    if (recording->is_running && (recording->history.is_in_memory || err->cause == CAUSE_NO_SPACE ||
                                  err->cause == CAUSE_TIMEOUT || !recording_stop(recording, NULL)))
        return false;
    if (!recording->history.is_inherited && (kind != SESSION_KERNEL || controller->profile->kernel != CHOICE_NO))
        restart(controller, (enum logger_role)kind);
    return true;
}

bool controller_stop_recording(struct controller *controller, struct error *err)
{
    bool stopped = controller->is_aside || stop_tap(controller, err);
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++)
        stopped &= recording_stop(&controller->recordings[kind], err);
    if (!controller->is_aside && !controller->recordings[SESSION_KERNEL].is_running)
        sampling_put_back(controller->folder);
    return heap_session_stop(&controller->heap, err) && stopped;
}

bool controller_stop(struct controller *controller, struct error *err)
{
    bool stopped = controller_stop_recording(controller, err);
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        const struct etw_history *history = &controller->recordings[kind].history;
        /* One by one, since a dead agent's last file may lie in an earlier agent.ring_dir. */
        int64_t deadline = time_add(clock_now(), controller->profile->timeout);
        for (size_t i = 0; i < history->count; i++)
            if (log_file_wait_released(history->segments[i].path, deadline))
                path_remove(history->segments[i].path, NULL);
    }
    if (stopped)
        ring_folder_remove(controller->folder);
    return stopped;
}
