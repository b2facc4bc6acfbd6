/* The live side of a ring session: opening, passing calls on to the feeds, health and stopping. */
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/task.h"
#include "session/ring_session_state.h"
#include <stdlib.h>

/* A loss report is itself an event for the failing ring, so reports are spaced. */
#define REPORT_PAUSE_MS 5000
#define LAG_IS_RECENT MINUTE
/* A dropped chunk's events may have waited this long in the system's buffers. */
#define CHUNK_AGE (2 * SECOND)

/* Compressing would double what a flood of the kernel's events costs the agent, but adds little to the others. */
static const uint64_t most_compressed[] = {[SESSION_KERNEL] = 4 * MEGABYTE, [SESSION_USER] = 128 * MEGABYTE};

/* Calls an operation, which takes more than the tracer, on each running feed that has it. */
#define TELL_FEEDS(tracer, operation, ...)                                                                             \
    for (size_t index = 0; index < RING_SESSION_MAX_FEEDS; index++) {                                                  \
        struct tracer *feed = ring_session_of(tracer)->feeds[index];                                                   \
        if (feed && feed->ops->operation)                                                                              \
            feed->ops->operation(feed, __VA_ARGS__);                                                                   \
    }

const struct ring_session_type *ring_session_type_of(const struct session_type *type)
{
    return type->open == ring_session_open ? (const struct ring_session_type *)type : NULL;
}

uint64_t ring_session_size(const struct ring_session_type *type, const struct settings *settings)
{
    if (type->size)
        return type->size;
    return type->kind == SESSION_KERNEL ? settings->kernel.size : settings->user.size;
}

/* In the agent's own folder the name is plain, so that the folder can be moved; another may be shared. */
char *ring_session_stem(const struct session_type *type, const struct session_plan *plan)
{
    const char *dir = plan->settings->agent.dir, *ring_dir = plan->settings->agent.ring_dir;
    bool is_shared = ring_dir && strcmp(dir, ring_dir) != 0;
    char *name = text_format("%s%s%s%s", is_shared ? plan->name : "", is_shared ? "-" : "", type->name,
                             session_plan_aside_name(plan));
    char *stem = name ? path_join(is_shared ? ring_dir : dir, name) : NULL;
    free(name);
    return stem;
}

struct coverage coverage_of_extent(const struct ring_extent *extent)
{
    return (struct coverage){
        .present = true,
        .wrapped = extent->wrapped,
        .first = extent->complete_from,
        .last = GREATER(extent->last, extent->complete_from),
        .events = extent->events,
        .lost[LOSS_DISK] = extent->lost_events,
    };
}

static bool reconfigure(struct tracer *tracer, struct error *err)
{
    for (size_t i = 0; i < RING_SESSION_MAX_FEEDS; i++) {
        struct tracer *feed = ring_session_of(tracer)->feeds[i];
        if (feed && feed->ops->reconfigure && !feed->ops->reconfigure(feed, err))
            return false;
    }
    return true;
}

static bool is_settled(struct tracer *tracer)
{
    for (size_t i = 0; i < RING_SESSION_MAX_FEEDS; i++) {
        struct tracer *feed = ring_session_of(tracer)->feeds[i];
        if (feed && feed->ops->is_settled && !feed->ops->is_settled(feed))
            return false;
    }
    return true;
}

static void target_added(struct tracer *tracer, const struct process_info *process)
{
    TELL_FEEDS(tracer, target_added, process)
}

static void target_removed(struct tracer *tracer, const struct process_info *process)
{
    TELL_FEEDS(tracer, target_removed, process)
}

static void record(struct tracer *tracer, const struct event *event)
{
    TELL_FEEDS(tracer, record, event)
}

static void lower_progress(struct tracer *tracer, unsigned sessions, struct progress *progress)
{
    TELL_FEEDS(tracer, progress, sessions, progress)
}

static void barrier(struct tracer *tracer, unsigned sessions, int64_t time)
{
    TELL_FEEDS(tracer, barrier, sessions, time)
}

static void sample_stacks(struct tracer *tracer, uint32_t pid)
{
    TELL_FEEDS(tracer, sample_stacks, pid)
}

static void walk_heap(struct tracer *tracer, struct heap_walk *walk)
{
    TELL_FEEDS(tracer, walk_heap, walk)
}

static void add_status(struct tracer *tracer, struct session_status *status)
{
    struct ring_session *session = ring_session_of(tracer);
    const char *name = session->type->type.name;
    struct ring_health health;
    ring_measure(session->ring, &health);
    struct coverage coverage = coverage_of_extent(&health.extent);
    coverage_merge(&status->coverage[session->type->kind], &coverage);
    if (health.failure.cause)
        string_list_addf(&status->problems,
                         "The %s ring cannot be written (%s). Free or repair that disk; recording resumes by itself.",
                         name, health.failure.message);
    if (session->lagged_at && clock_now() - session->lagged_at < LAG_IS_RECENT)
        string_list_addf(&status->problems,
                         "The disk cannot keep up with the %s ring. Record less, move agent.ring_dir to a faster disk, "
                         "or set agent.mode = memory.",
                         name);
    TELL_FEEDS(tracer, status, status)
}

static bool add_paths(struct tracer *tracer, struct string_list *paths)
{
    return ring_add_paths(ring_session_of(tracer)->ring, paths);
}

static void log_disk_state(const struct ring_session *session, const struct ring_health *health)
{
    const char *name = session->type->type.name;
    if (health->failure.cause && !session->reported.failure.cause)
        log_error("the %s ring cannot be written: %s", name, health->failure.message);
    else if (!health->failure.cause && session->reported.failure.cause)
        log_info("the %s ring is being written again", name);
}

static void report_trouble(uv_timer_t *timer)
{
    struct ring_session *session = timer->data;
    struct ring_health health;
    ring_measure(session->ring, &health);
    log_disk_state(session, &health);
    int64_t now = clock_now();
    struct loss loss = {
        .session = session->type->kind,
        .place = LOSS_DISK,
        .count = health.extent.lost_events - session->reported.extent.lost_events,
        .from = (session->reported_at ? session->reported_at : now) - CHUNK_AGE,
        .to = now,
        .pid = EVENT_NO_ID,
    };
    bool has_lost = health.extent.lost_chunks > session->reported.extent.lost_chunks;
    if (health.lagged_chunks > session->reported.lagged_chunks)
        session->lagged_at = now;
    session->reported = health;
    session->reported_at = has_lost || health.failure.cause ? now : 0;
    if (session->reported_at)
        uv_timer_start(timer, report_trouble, REPORT_PAUSE_MS, 0);
    if (has_lost)
        session->host->lost(session->host, &loss);
}

static void on_troubled(uv_async_t *async)
{
    struct ring_session *session = async->data;
    if (session->ring && !uv_is_active((uv_handle_t *)&session->report_pause))
        report_trouble(&session->report_pause);
}

static void signal_trouble(void *context)
{
    uv_async_send(&((struct ring_session *)context)->troubled);
}

static void finish_stop(uv_handle_t *handle)
{
    struct ring_session *session = handle->data;
    tracer_done *done = session->stopped;
    void *context = session->stopped_context;
    free(session->stem);
    free(session);
    if (done)
        done(context);
}

static void close_timer(uv_handle_t *handle)
{
    uv_close((uv_handle_t *)&((struct ring_session *)handle->data)->report_pause, finish_stop);
}

struct closing {
    struct task task;
    struct ring *ring;
    struct ring_session *session;
};

static void close_ring(struct task *task)
{
    ring_close(((struct closing *)task)->ring);
}

static void free_closing(struct task *task)
{
    free(task);
}

static void close_handles(struct task *task)
{
    uv_close((uv_handle_t *)&((struct closing *)task)->session->troubled, close_timer);
}

static void on_ring_closed(struct task *task)
{
    close_handles(task);
    free(task);
}

static void start_closing(struct ring_session *session)
{
    struct ring *ring = session->ring;
    session->ring = NULL;
    if (ring)
        ring_stop(ring, session->host->leaves_history);
    struct closing *closing = malloc(sizeof *closing);
    if (!closing) {
        uv_close((uv_handle_t *)&session->troubled, close_timer);
        return;
    }
    int64_t patience = GREATER(session->host->plan.settings->snapshots.timeout, RING_LEAST_PATIENCE);
    *closing = (struct closing){{.work = close_ring,
                                 .done = on_ring_closed,
                                 .patience = patience,
                                 .timed_out = close_handles,
                                 .free = free_closing},
                                ring,
                                session};
    task_start(session->troubled.loop, &closing->task);
}

static void stop_next_feed(void *context)
{
    struct ring_session *session = context;
    while (session->feeds_left > 0) {
        struct tracer *feed = session->feeds[--session->feeds_left];
        session->feeds[session->feeds_left] = NULL;
        if (feed) {
            feed->ops->stop(feed, stop_next_feed, session);
            return;
        }
    }
    uv_timer_stop(&session->report_pause);
    start_closing(session);
}

static void stop(struct tracer *tracer, tracer_done *done, void *context)
{
    struct ring_session *session = ring_session_of(tracer);
    session->stopped = done;
    session->stopped_context = context;
    session->feeds_left = RING_SESSION_MAX_FEEDS;
    stop_next_feed(session);
}

static const struct tracer_ops operations = {
    .reconfigure = reconfigure,
    .target_added = target_added,
    .target_removed = target_removed,
    .record = record,
    .progress = lower_progress,
    .barrier = barrier,
    .sample_stacks = sample_stacks,
    .walk_heap = walk_heap,
    .is_settled = is_settled,
    .status = add_status,
    .add_paths = add_paths,
    .stop = stop,
};

static bool open_ring(struct ring_session *session, struct error *err)
{
    const struct settings *settings = session->host->plan.settings;
    session->stem = ring_session_stem(&session->type->type, &session->host->plan);
    if (!session->stem)
        return error_no_memory(err);
    struct ring_options options = {
        .stem = session->stem,
        .size = ring_session_size(session->type, settings),
        .in_memory = settings->agent.mode == RING_MODE_MEMORY,
        .most_compressed = most_compressed[session->type->kind],
        .sync_period = settings->agent.sync,
        .patience = settings->snapshots.timeout,
        .started = clock_now(),
        .troubled = signal_trouble,
        .context = session,
    };
    if (ring_session_discard(&session->type->type, &session->host->plan, err) &&
        ring_open(&options, &session->ring, err))
        return true;
    if (err && err->cause == CAUSE_NO_SPACE)
        error_advise(err, "free %s there, lower %s.size, or set agent.ring_dir", size_text(options.size).text,
                     session_kind_name(session->type->kind));
    return false;
}

static bool open_feeds(struct ring_session *session, struct error *err)
{
    for (size_t i = 0; i < RING_SESSION_MAX_FEEDS && session->type->feeds[i]; i++) {
        struct tracer *feed = NULL;
        if (!session->type->feeds[i]->open(session->host, session->ring, &feed, err))
            return false;
        session->feeds[i] = feed;
    }
    return true;
}

bool ring_session_open(const struct session_type *type, struct session_host *host, struct tracer **out,
                       struct error *err)
{
    struct ring_session *session = calloc(1, sizeof *session);
    if (!session)
        return error_no_memory(err);
    int status = uv_async_init(host->loop, &session->troubled, on_troubled);
    if (status != 0) {
        free(session);
        return error_from_uv(err, status, "opening the %s session", type->name);
    }
    uv_timer_init(host->loop, &session->report_pause);
    session->troubled.data = session->report_pause.data = session;
    session->tracer.ops = &operations;
    session->type = ring_session_type_of(type);
    session->host = host;
    if (!open_ring(session, err) || !open_feeds(session, err)) {
        stop(&session->tracer, NULL, NULL);
        return false;
    }
    *out = &session->tracer;
    return true;
}
