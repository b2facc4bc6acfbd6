/* A running recording: when it drains, and what it answers the recorder.
 * It sleeps until a buffer has an event, lets more gather for a moment, and then drains them as one batch. */
#include "base/array.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "os/file.h"
#include "session/tracefs/recording_state.h"
#include <stdlib.h>

/* A record is stamped before it is written, so the newest ones are left for the next drain. */
#define SETTLING_TIME MILLISECOND
#define MIN_PAUSE (5 * MILLISECOND)
#define BARRIER_PAUSE (10 * MILLISECOND)
/* Under load it is the waking that costs, so a longer pause is cheaper. */
#define BUSY_PAUSE (25 * MILLISECOND)
#define TAPPED_PAUSE (20 * MILLISECOND)
#define MAX_PAUSE (100 * MILLISECOND)
/* The most that one CPU is expected to write, in bytes a second. A pause never lets that fill its buffer. */
#define PEAK_RATE (80 * MEGABYTE)
#define BUSY_PAGES 32
/* How often a silent stream tells the rules that it is silent. */
#define HEARTBEAT (100 * MILLISECOND)
#define EXIT_NOTICED_WITHIN (1500 * MILLISECOND)
/* With the ring's own delay, this bounds what a killed agent loses. */
#define MAX_CHUNK_AGE (600 * MILLISECOND)
#define TIDY_PERIOD (5 * SECOND)
#define LOSS_IS_RECENT MINUTE

static struct recording *recording_of(struct tracer *tracer)
{
    return CONTAINER_OF(tracer, struct recording, tracer);
}

static bool is_tapped(const struct recording *recording)
{
    /* Starts and exits are put together from several witnesses, and wait longer for the others anyway. */
    const struct needs *needs = recording->host->plan.needs;
    size_t unhurried = needs->process_events && string_list_has(&needs->kernel_tapped, "process");
    return recording->drain.session == SESSION_USER || needs->kernel_tapped.count > unhurried;
}

/* An exit is published once the session has passed the moment when the agent learnt of it, which follows its events. */
static bool is_awaited(const struct recording *recording)
{
    return is_tapped(recording) || (recording->host->plan.needs->process_events &&
                                    recording->drained_at - recording->heard_at < EXIT_NOTICED_WITHIN);
}

static int64_t gathering_pause(const struct recording *recording)
{
    int64_t until_full = (int64_t)(recording->cpu_bytes / KILOBYTE) * SECOND / (int64_t)(PEAK_RATE / KILOBYTE);
    int64_t wanted = is_tapped(recording) ? TAPPED_PAUSE : MAX_PAUSE;
    if (recording->is_busy)
        wanted = LESSER(BUSY_PAUSE, until_full / 3);
    return GREATER(LESSER(wanted, until_full), MIN_PAUSE);
}

static void on_due(uv_timer_t *timer);

static void drain_by(struct recording *recording, int64_t time)
{
    uv_update_time(recording->host->loop);
    uint64_t delay = clock_milliseconds_until(time);
    if (!uv_is_active((uv_handle_t *)&recording->timer) || delay < uv_timer_get_due_in(&recording->timer))
        uv_timer_start(&recording->timer, on_due, delay, 0);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    struct recording *recording = poll->data;
    uv_poll_stop(poll);
    drain_by(recording, clock_now() + gathering_pause(recording));
}

static int64_t seal_time(const struct recording *recording)
{
    const struct packer *packer = &recording->drain.packer;
    return packer->size > 0 ? (int64_t)packer->first + packer->clock_offset + MAX_CHUNK_AGE : TIME_NEVER;
}

static void schedule(struct recording *recording, bool holds_records)
{
    int64_t pause = holds_records ? gathering_pause(recording) : is_awaited(recording) ? HEARTBEAT : TIDY_PERIOD;
    int64_t due = LESSER(recording->drained_at + pause, seal_time(recording));
    if (holds_records)
        uv_poll_stop(&recording->poll);
    else if (!uv_is_active((uv_handle_t *)&recording->poll))
        uv_poll_start(&recording->poll, UV_READABLE, on_readable);
    drain_by(recording, recording->done ? LESSER(due, recording->flush_until + SETTLING_TIME) : due);
}

static void note_trouble(struct recording *recording, const struct error *trouble)
{
    if (strcmp(recording->trouble.message, trouble->message) != 0)
        log_error("%s", trouble->message);
    recording->trouble = *trouble;
}

static void admit(struct recording *recording, uint32_t pid)
{
    if (!pid_filter_admit(&recording->filter, pid))
        note_trouble(recording, &(struct error){CAUSE_MEMORY, "there was no memory to follow a target"});
}

static void admit_newcomers(struct recording *recording)
{
    struct pid_list *newcomers = &recording->drain.event_filter.newcomers;
    while (newcomers->count > 0)
        admit(recording, newcomers->pids[--newcomers->count]);
}

static void tidy(struct recording *recording)
{
    struct error err;
    uint32_t online = instance_online_cpus();
    recording->tidied_at = recording->drained_at;
    thread_table_sweep(&recording->drain.event_filter.threads, recording->drain.horizon);
    for (enum lane lane = 0; online != recording->online_cpus && lane < LANE_COUNT; lane++)
        if (instance_exists(&recording->instances[lane]) &&
            !drain_attach(&recording->drain, lane, &recording->instances[lane], &err))
            note_trouble(recording, &err);
    recording->online_cpus = online;
}

static void report_loss(struct recording *recording)
{
    struct loss loss = recording->drain.loss;
    if (loss.to == 0)
        return;
    recording->drain.loss.to = 0;
    recording->lost_at = recording->drained_at;
    recording->host->lost(recording->host, &loss);
}

static void on_due(uv_timer_t *timer)
{
    struct recording *recording = timer->data;
    struct drain *drain = &recording->drain;
    int64_t now = recording->drained_at = clock_now();
    uint64_t pages_before = drain->pages_read;
    bool holds_records = drain_run(drain, recording_kernel_time(recording, now - SETTLING_TIME));
    recording->is_busy = drain->pages_read - pages_before >= BUSY_PAGES;
    if (drain->pages_read > pages_before)
        recording->heard_at = now;
    admit_newcomers(recording);

    tracer_done *flushed = now - SETTLING_TIME >= recording->flush_until ? recording->done : NULL;
    void *context = recording->done_context;
    if (flushed) {
        drain_audit(drain);
        recording->done = NULL;
    }
    if (flushed || now >= seal_time(recording))
        packer_seal(&drain->packer);
    if (now - recording->tidied_at >= TIDY_PERIOD)
        tidy(recording);
    schedule(recording, holds_records);
    report_loss(recording);
    recording->host->progressed(recording->host);
    if (flushed)
        flushed(context);
}

void recording_flush(struct tracer *tracer, struct string_list *warnings, tracer_done *done, void *context)
{
    (void)warnings;
    struct recording *recording = recording_of(tracer);
    recording->flush_until = clock_now();
    recording->done = done;
    recording->done_context = context;
    drain_by(recording, recording->flush_until + SETTLING_TIME);
}

static void lower_progress(struct tracer *tracer, unsigned sessions, struct progress *progress)
{
    const struct drain *drain = &recording_of(tracer)->drain;
    int64_t reached = (int64_t)drain->horizon + drain->packer.clock_offset;
    if (sessions & SESSION_BIT(drain->session)) {
        progress->proven = LESSER(progress->proven, reached);
        progress->likely = LESSER(progress->likely, reached);
    }
}

static void barrier(struct tracer *tracer, unsigned sessions, int64_t time)
{
    struct recording *recording = recording_of(tracer);
    if (sessions & SESSION_BIT(recording->drain.session) && time > recording->drained_at - SETTLING_TIME)
        drain_by(recording, GREATER(time + SETTLING_TIME, recording->drained_at + BARRIER_PAUSE));
}

static bool reconfigure(struct tracer *tracer, struct error *err)
{
    struct recording *recording = recording_of(tracer);
    drain_by(recording, clock_now());
    return !recording->plan.can_change || recording_reselect(recording, err);
}

/* The kernel passes the filter on to children, and the table of threads mirrors that while it hears only of theirs. */
static bool is_in_filter(const struct recording *recording, const struct thread *known)
{
    const struct chosen_event *births = selection_find(&recording->enabled, "task:task_newtask");
    return known && !known->ended_at && (known->is_family || (known->is_followed && !births->is_unfiltered));
}

static void target_added(struct tracer *tracer, const struct process_info *process)
{
    struct recording *recording = recording_of(tracer);
    struct event_filter *event_filter = &recording->drain.event_filter;
    if (!recording->host->plan.has_targets)
        return;
    if (recording->plan.follows_targets &&
        !is_in_filter(recording, thread_table_peek(&event_filter->threads, process->pid)))
        admit(recording, process->pid);
    /* A target that no glob names is COMMAND, a --pid or a descendant of one, and so are its own descendants. */
    thread_table_follow(&event_filter->threads, process->pid, !event_filter_names_target(event_filter, process->name),
                        recording->drain.horizon);
}

static void close_handles(struct recording *recording);

static void on_admitted(struct pid_filter *filter, const struct pid_list *batch, const struct error *failure)
{
    struct recording *recording = CONTAINER_OF(filter, struct recording, filter);
    if (recording->is_stopping) {
        if (!pid_filter_is_busy(filter))
            close_handles(recording);
        return;
    }
    if (failure)
        note_trouble(recording, failure);
    /* Threads may have started before the filter took effect. */
    for (size_t i = 0; i < batch->count; i++)
        thread_table_follow(&recording->drain.event_filter.threads, batch->pids[i], false, recording->drain.horizon);
}

static bool is_settled(struct tracer *tracer)
{
    return !pid_filter_is_busy(&recording_of(tracer)->filter);
}

static void add_problems(const struct recording *recording, struct string_list *problems)
{
    const char *session = session_kind_name(recording->drain.session);
    if (recording->trouble.cause)
        string_list_addf(problems, "The %s session may lack events (%s). Restart the agent.", session,
                         recording->trouble.message);
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        const struct instance *instance = &recording->instances[lane];
        uint64_t is_on;
        if (instance_exists(instance) && trace_folder_read_number(&instance->folder, "tracing_on", &is_on) && !is_on)
            string_list_addf(problems, "Another program has stopped the tracefs instance %s. Restart the agent.",
                             instance->name);
    }
    if (!recording->drain.event_filter.threads.can_use_procfs)
        string_list_addf(problems,
                         "The agent runs in a pid namespace, so events from tracefs carry the host's pids, include "
                         "the agent's own work, reach the rules whatever the targets, and name only processes that "
                         "started later. Run it in the host's pid namespace.");
}

static void add_status(struct tracer *tracer, struct session_status *status)
{
    const struct recording *recording = recording_of(tracer);
    const struct packer *packer = &recording->drain.packer;
    struct coverage *coverage = &status->coverage[recording->drain.session];
    coverage->lost[LOSS_KERNEL] += recording->drain.lost;
    coverage->events += packer->events;
    if (packer->events > 0)
        coverage->last = GREATER(coverage->last, (int64_t)packer->last + packer->clock_offset);
    add_problems(recording, &status->problems);
    string_list_merge(&status->notes, &recording->enabled.notes);
    json_object_set_new(status->details, recording->plan.feed->type->name,
                        json_pack("{s:s, s:s, s:I}", "instance", recording->instances[LANE_FILTERED].name, "scope",
                                  recording->plan.follows_targets ? "target" : "machine", "memory",
                                  (json_int_t)recording->cpu_bytes * recording->online_cpus));
}

static void dismantle(uv_work_t *work)
{
    recording_dismantle(work->data);
}

static void finish_stop(uv_work_t *work, int status)
{
    (void)status;
    struct recording *recording = work->data;
    tracer_done *done = recording->done;
    void *context = recording->done_context;
    free(recording);
    done(context);
}

static void on_timer_closed(uv_handle_t *handle)
{
    struct recording *recording = handle->data;
    drain_free(&recording->drain);
    uv_queue_work(handle->loop, &recording->removal, dismantle, finish_stop);
}

static void on_poll_closed(uv_handle_t *handle)
{
    uv_close((uv_handle_t *)&((struct recording *)handle->data)->timer, on_timer_closed);
}

static void close_handles(struct recording *recording)
{
    uv_close((uv_handle_t *)&recording->poll, on_poll_closed);
}

static void stop(struct tracer *tracer, tracer_done *done, void *context)
{
    struct recording *recording = recording_of(tracer);
    uv_timer_stop(&recording->timer);
    uv_poll_stop(&recording->poll);
    recording->is_stopping = true;
    recording->done = done;
    recording->done_context = context;
    if (!pid_filter_is_busy(&recording->filter))
        close_handles(recording);
}

static const struct tracer_ops operations = {
    .reconfigure = reconfigure,
    .target_added = target_added,
    .progress = lower_progress,
    .barrier = barrier,
    .is_settled = is_settled,
    .status = add_status,
    .stop = stop,
};

static bool watch_buffers(struct recording *recording, struct error *err)
{
    int status = uv_poll_init(recording->host->loop, &recording->poll, recording->drain.waiter);
    if (status != 0)
        return error_from_uv(err, status, "watching the kernel's buffers");
    uv_timer_init(recording->host->loop, &recording->timer);
    recording->timer.data = recording->poll.data = recording->removal.data = recording;
    drain_by(recording, clock_now());
    return true;
}

bool recording_open(const struct recording_plan *plan, struct session_host *host, struct ring *ring,
                    struct tracer **out, struct error *err)
{
    struct recording *recording = calloc(1, sizeof *recording);
    if (!recording)
        return error_no_memory(err);
    recording->tracer.ops = &operations;
    recording->plan = *plan;
    recording->host = host;
    recording->filter.applied = on_admitted;
    if (!recording_build(recording, ring, err) || !watch_buffers(recording, err)) {
        drain_free(&recording->drain);
        recording_dismantle(recording);
        free(recording);
        return false;
    }
    *out = &recording->tracer;
    return true;
}
