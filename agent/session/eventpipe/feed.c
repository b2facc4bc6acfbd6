/* feed.c: .NET processes as a feed of the user session. What the recorder asks is noted and done from the timer, since
 * it may ask while it is being told of an event. */
#include "session/feed.h"
#include "base/array.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "session/eventpipe/keeper.h"
#include "session/eventpipe/log_files.h"
#include "session/eventpipe/roster_status.h"
#include "session/eventpipe/shortfalls.h"
#include <inttypes.h>
#include <stdlib.h>

struct wait {
    tracer_done *done; /* NULL when nothing waits. */
    void *context;
    int64_t deadline;
};

struct pipe_feed {
    struct tracer tracer;
    struct roster roster;
    uv_timer_t timer;
    int64_t wake_at;
    struct wait flush, stop;
    struct string_list *warnings; /* Of the flush. */
    struct heap_walk *walks;      /* That no attachment has yet. */
};

static struct pipe_feed *feed_of(struct tracer *tracer)
{
    return CONTAINER_OF(tracer, struct pipe_feed, tracer);
}

static void on_timer(uv_timer_t *timer);

static void wake_by(struct pipe_feed *feed, int64_t time)
{
    if (time >= feed->wake_at)
        return;
    feed->wake_at = time;
    /* Never 0: libuv would run a timer that restarts itself so without ever polling. */
    uint64_t milliseconds = clock_milliseconds_until(time);
    uv_timer_start(&feed->timer, on_timer, GREATER(milliseconds, 1), 0);
}

static struct wait wait_for(struct pipe_feed *feed, tracer_done *done, void *context)
{
    wake_by(feed, 0);
    return (struct wait){done, context, clock_now() + feed->roster.host->plan.settings->snapshots.timeout};
}

static void warn_of_missing_events(const struct pipe_feed *feed)
{
    for (struct candidate *each = feed->roster.attached; each; each = each->next_attached) {
        const struct process_info *process = &each->process.info;
        struct attachment_state state = attachment_state(each->attachment);
        if (state.is_flushing || (state.is_silent && !state.is_recording))
            string_list_addf(feed->warnings, "%s (pid %" PRIu32 ") did not answer within %s, so %s.", process->name,
                             process->pid, duration_text(feed->roster.host->plan.settings->snapshots.timeout).text,
                             state.is_recording ? "its latest events and method names may be missing"
                                                : "it is not recorded");
        shortfalls_list(&each->process, feed->warnings, feed->warnings);
    }
}

static void review_flush(struct pipe_feed *feed)
{
    if (!feed->flush.done)
        return;
    for (struct candidate *each = feed->roster.attached; each; each = each->next_attached) {
        struct attachment_state state = attachment_state(each->attachment);
        if (state.is_flushing && !state.is_silent && clock_now() < feed->flush.deadline) {
            wake_by(feed, feed->flush.deadline);
            return;
        }
    }
    warn_of_missing_events(feed);
    feed->roster.host->record_losses(feed->roster.host);
    struct wait flush = feed->flush;
    feed->flush.done = NULL;
    flush.done(flush.context);
}

static void on_closed(uv_handle_t *timer)
{
    struct pipe_feed *feed = timer->data;
    struct wait stop = feed->stop;
    free(feed);
    stop.done(stop.context);
}

static void review_stop(struct pipe_feed *feed)
{
    for (struct candidate *each = feed->roster.attached; each; each = each->next_attached) {
        if (!attachment_state(each->attachment).is_silent && clock_now() < feed->stop.deadline) {
            wake_by(feed, feed->stop.deadline);
            return;
        }
    }
    roster_free(&feed->roster);
    uv_close((uv_handle_t *)&feed->timer, on_closed);
}

static bool is_being_looked_at(const struct candidate *candidate)
{
    return candidate->search || candidate->next_look == 0;
}

/* A rule on a metric can fire before its process is attached. */
static void hand_over_walks(struct pipe_feed *feed)
{
    struct heap_walk *rest = feed->walks;
    feed->walks = NULL;
    for (struct heap_walk *walk; (walk = rest);) {
        rest = walk->next;
        const struct candidate *candidate = feed->stop.done ? NULL : id_map_get(&feed->roster.candidates, walk->pid);
        if (candidate && candidate->attachment) {
            attachment_ask_heap(candidate->attachment, walk);
            wake_by(feed, 0);
        } else if (candidate && is_being_looked_at(candidate)) {
            walk->next = feed->walks;
            feed->walks = walk;
        } else {
            bool has_obstacle = candidate && candidate->obstacle;
            error_set(&walk->failure, has_obstacle ? CAUSE_FAILED : CAUSE_MISSING, "%s",
                      has_obstacle ? candidate->obstacle
                      : candidate  ? "it is not a .NET process"
                                   : "it has ended");
            walk->done(walk);
        }
    }
}

static void review(struct pipe_feed *feed)
{
    hand_over_walks(feed);
    if (feed->stop.done) {
        review_stop(feed);
        return;
    }
    feed->roster.host->progressed(feed->roster.host);
    review_flush(feed);
}

static void on_attachment_changed(void *context)
{
    struct candidate *candidate = context;
    struct pipe_feed *feed = CONTAINER_OF(candidate->roster, struct pipe_feed, roster);
    wake_by(feed, candidate->attachment ? roster_advance(candidate) : feed->roster.next_look);
    review(feed);
}

static void on_timer(uv_timer_t *timer)
{
    struct pipe_feed *feed = timer->data;
    feed->wake_at = TIME_NEVER;
    for (struct candidate *next = feed->roster.attached, *candidate; (candidate = next);) {
        next = candidate->next_attached;
        wake_by(feed, roster_advance(candidate));
    }
    if (!feed->stop.done)
        wake_by(feed, roster_look(&feed->roster));
    review(feed);
}

static void on_runtime_waits(void *context, uint32_t pid)
{
    struct pipe_feed *feed = context;
    roster_claim(&feed->roster, pid);
    wake_by(feed, 0);
}

static bool reconfigure(struct tracer *tracer, struct error *err)
{
    struct pipe_feed *feed = feed_of(tracer);
    if (!requests_check(&feed->roster.host->plan, err))
        return false;
    for (struct candidate *each = feed->roster.attached; each; each = each->next_attached)
        attachment_ask_renewal(each->attachment);
    wake_by(feed, 0);
    return true;
}

static void target_added(struct tracer *tracer, const struct process_info *process)
{
    roster_add(&feed_of(tracer)->roster, process);
    wake_by(feed_of(tracer), 0);
}

static void target_removed(struct tracer *tracer, const struct process_info *process)
{
    roster_remove(&feed_of(tracer)->roster, process->pid);
}

static void lower_progress(struct tracer *tracer, unsigned sessions, struct progress *progress)
{
    if (!(sessions & SESSION_BIT(SESSION_USER)))
        return;
    for (struct candidate *each = feed_of(tracer)->roster.attached; each; each = each->next_attached) {
        attachment_lower_progress(each->attachment, progress);
    }
}

static void barrier(struct tracer *tracer, unsigned sessions, int64_t time)
{
    if (!(sessions & SESSION_BIT(SESSION_USER)))
        return;
    for (struct candidate *each = feed_of(tracer)->roster.attached; each; each = each->next_attached) {
        if (attachment_ask_barrier(each->attachment, time))
            wake_by(feed_of(tracer), 0);
    }
}

static void sample_stacks(struct tracer *tracer, uint32_t pid)
{
    struct candidate *candidate = id_map_get(&feed_of(tracer)->roster.candidates, pid);
    if (candidate && candidate->attachment)
        attachment_ask_thread_stacks(candidate->attachment);
    else if (candidate && is_being_looked_at(candidate))
        candidate->stacks_wanted_at = clock_now();
    wake_by(feed_of(tracer), 0);
}

static void walk_heap(struct tracer *tracer, struct heap_walk *walk)
{
    struct pipe_feed *feed = feed_of(tracer);
    walk->is_taken = true;
    walk->next = feed->walks;
    feed->walks = walk;
    wake_by(feed, 0);
}

static bool is_settled(struct tracer *tracer)
{
    for (struct candidate *each = feed_of(tracer)->roster.attached; each; each = each->next_attached) {
        if (attachment_state(each->attachment).is_changing)
            return false;
    }
    return !feed_of(tracer)->roster.has_newcomers && !feed_of(tracer)->roster.search_count;
}

static void add_status(struct tracer *tracer, struct session_status *status)
{
    roster_add_status(&feed_of(tracer)->roster, status);
}

static void stop(struct tracer *tracer, tracer_done *done, void *context)
{
    struct pipe_feed *feed = feed_of(tracer);
    if (feed->roster.host->command)
        command_watch_runtimes(feed->roster.host->command, NULL, NULL);
    roster_stop_looking(&feed->roster);
    for (struct candidate *each = feed->roster.attached; each; each = each->next_attached) {
        attachment_ask_stop(each->attachment);
    }
    feed->stop = wait_for(feed, done, context);
}

static void flush(struct tracer *tracer, struct string_list *warnings, tracer_done *done, void *context)
{
    struct pipe_feed *feed = feed_of(tracer);
    for (struct candidate *each = feed->roster.attached; each; each = each->next_attached) {
        attachment_ask_flush(each->attachment);
    }
    feed->warnings = warnings;
    feed->flush = wait_for(feed, done, context);
}

static const struct tracer_ops operations = {
    .reconfigure = reconfigure,
    .target_added = target_added,
    .target_removed = target_removed,
    .progress = lower_progress,
    .barrier = barrier,
    .sample_stacks = sample_stacks,
    .walk_heap = walk_heap,
    .is_settled = is_settled,
    .status = add_status,
    .stop = stop,
};

/* Returns the processes in which sessions may remain. */
static struct leftovers clean_up(const struct session_plan *plan)
{
    struct leftovers remaining = {0};
    struct error err;
    if (!leftovers_clean_up(plan, &remaining, NULL, &err))
        log_warning("sessions of the agent before this one may remain in .NET processes: %s", err.message);
    return remaining;
}

static bool open_feed(struct session_host *host, struct ring *ring, struct tracer **out, struct error *err)
{
    if (!requests_check(&host->plan, err))
        return false;
    struct pipe_feed *feed = calloc(1, sizeof *feed);
    if (!feed || !(feed->roster.ledger = ledger_open(host->loop, &host->plan, clean_up(&host->plan)))) {
        free(feed);
        return error_no_memory(err);
    }
    feed->tracer.ops = &operations;
    feed->roster.host = host;
    feed->roster.store.ring = ring;
    feed->roster.changed = on_attachment_changed;
    feed->wake_at = TIME_NEVER;
    uv_timer_init(host->loop, &feed->timer);
    feed->timer.data = feed;
    if (host->command)
        command_watch_runtimes(host->command, on_runtime_waits, feed);
    if (container_confines_agent() && (!host->plan.has_targets || host->plan.settings->agent.targets.count) &&
        !(feed->roster.shared_folder = shared_folder_watch(host->loop, host->targets)))
        log_warning("there is no memory to look for sockets in %s", shared_folder_path());
    *out = &feed->tracer;
    return true;
}

const struct feed_type eventpipe_feed = {
    .name = "eventpipe", .kind = FEED_EVENTPIPE, .open = open_feed, .flush = flush, .write_logs = log_files_write};
