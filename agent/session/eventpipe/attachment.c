#include "session/eventpipe/attachment.h"
#include "base/array.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "session/eventpipe/link.h"
#include <inttypes.h>
#include <stdlib.h>

/* The runtime sends a batch every 100 ms while it has events. */
#define USUAL_DELAY (250 * MILLISECOND)
#define BATCH_PERIOD (120 * MILLISECOND)
#define SOCKET_CHECK_PERIOD (5 * MILLISECOND)
#define PAUSE_STEP (5 * MILLISECOND)
#define LONGEST_PAUSE SECOND

/* Each side session costs the application a thread, so there is one a second after a burst of a few. */
#define SIDE_PERIOD SECOND
#define SIDE_BURST 4
#define ANCHORING_PERIOD (500 * MILLISECOND)
#define RENEWAL_RETRY (5 * SECOND)
#define LOSS_CHECK_PERIOD (10 * SECOND)
#define MEMORY_CHECK_PERIOD (10 * SECOND)
#define FIRST_METERS_RETRY (250 * MILLISECOND)
#define LONGEST_METERS_RETRY (30 * SECOND)

/* A crashed process gives no rundown, so one is taken early, and again as ever less new code is compiled. */
#define FIRST_RUNDOWN (500 * MILLISECOND)
#define RUNDOWN_BACKOFF 4
#define LONGEST_RUNDOWN_PERIOD HOUR

/* The runtime pauses all threads for a sweep every millisecond until it is stopped, so the first try is stopped at
 * once. The sampler's thread may not have run by then, and each further try waits twice as long for it. */
#define SAMPLING_TRIES 8
#define FIRST_SAMPLING_WAIT MILLISECOND

/* Absent while `link` is NULL. */
struct pipe_session {
    struct link *link;
    struct intake intake;
};

/* A lasting session. The one that replaces it starts before it ends, so that no event is missed. */
struct lane {
    enum purpose purpose;
    struct pipe_session current, successor;
    uint64_t request_hash; /* Of the plan's request for it; 0 when there is none. */
    int64_t renewal_due, loss_check_allowed_at;
    int64_t quiet_at; /* When its socket was last seen empty. */
};

#define LANE_COUNT (PURPOSE_METHODS + 1)
#define MAIN(self) (&(self)->lanes[PURPOSE_EVENTS])
#define SESSION_COUNT (2 * LANE_COUNT + 5)

struct attachment {
    struct traced_process *process;
    void (*changed)(void *context);
    void *context;
    int64_t timeout;
    struct lane lanes[LANE_COUNT]; /* By purpose. The others start once the main one has, and end with it. */
    struct pipe_session side, anchor, spare_anchor, sampler, walker;
    struct pipe_session *sessions[SESSION_COUNT]; /* All of the above. */

    int64_t barrier_wanted, barrier_asked_at, side_allowed_at;
    int64_t anchoring_allowed_at, memory_check_due;
    int64_t rundown_due, rundown_period;
    int64_t meters_retry;
    struct heap_walk *walks; /* Those asked for. The first is the walker's. */
    uint32_t other_ends;     /* As argument_watch counted them when Meters were last asked for. */
    unsigned sampling_try;   /* From 1 while thread stacks are wanted; else 0. */
    int64_t unheard_since;   /* While the arguments are being given again after another's session has ended; else 0. */
    int64_t flush_asked_at;  /* Or 0. */
    int64_t congested_since; /* Or 0. */
    int64_t main_ended_at;   /* Or 0. */
    bool has_frames;         /* The ring may hold some, so each flush takes a rundown. */
    bool has_begun, is_stopping, may_have_leaked;
    struct error trouble;
};

/* Leaves the session absent, and succeeds, when the plan has no use for it. */
static bool open_session(struct attachment *self, struct pipe_session *session, enum purpose purpose, struct error *err)
{
    struct traced_process *process = self->process;
    struct session_request request;
    if (!request_make(&process->host->plan, purpose, &process->endpoint.memory_group, &request))
        return error_no_memory(err);
    struct provider_need *providers = request.providers;
    char *fitted = NULL;
    if (purpose == PURPOSE_METERS && request.provider_count) {
        providers->arguments = fitted = counter_watch_begin_meters(process, providers->arguments);
        self->other_ends = process->arguments.other_ends;
    }
    if (request.provider_count) {
        intake_init(&session->intake, process, &request, purpose);
        session->link = link_open(process->host->loop, &process->endpoint, &request, self->changed, self->context, err);
    }
    free(fitted);
    free(providers);
    return session->link || !request.provider_count;
}

/* For a session that names none of the providers whose arguments the anchors hold: its end puts none in doubt. */
static void stop_quietly(struct attachment *self, struct link *link)
{
    self->process->arguments.own_ends += !link->stop_asked_at;
    link_stop(link);
}

static void close_session(struct attachment *self, struct pipe_session *session)
{
    if (!session->link)
        return;
    self->may_have_leaked |=
        (session->link->state != LINK_ENDED || session->link->was_let_go) && !session->intake.has_ended;
    link_close(session->link);
    intake_free(&session->intake);
    session->link = NULL;
}

void attachment_ask_renewal(struct attachment *self)
{
    const struct session_plan *plan = &self->process->host->plan;
    for (struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++) {
        uint64_t before = lane->request_hash;
        request_hash(plan, lane->purpose, &lane->request_hash, NULL);
        if (lane->request_hash == before)
            continue;
        lane->renewal_due = 0;
        if (lane->purpose == PURPOSE_EVENTS || lane->purpose == PURPOSE_METERS)
            self->process->counters.asked_at = clock_now();
    }
    if (request_wants_method_names(plan->needs) && self->rundown_due == TIME_NEVER) {
        self->has_frames = true;
        self->rundown_due = clock_now() + FIRST_RUNDOWN;
    }
}

struct attachment *attachment_open(struct traced_process *process, void (*changed)(void *context), void *context,
                                   struct error *err)
{
    struct attachment *self = malloc(sizeof *self);
    if (!self) {
        error_no_memory(err);
        return NULL;
    }
    *self = (struct attachment){
        .process = process,
        .changed = changed,
        .context = context,
        .timeout = process->host->plan.settings->snapshots.timeout,
        .sessions = {&self->side, &self->anchor, &self->spare_anchor, &self->sampler, &self->walker},
        .rundown_due = TIME_NEVER,
        .rundown_period = FIRST_RUNDOWN};
    struct pipe_session **place = self->sessions + SESSION_COUNT;
    for (struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++) {
        *lane = (struct lane){.purpose = (enum purpose)(lane - self->lanes), .renewal_due = TIME_NEVER};
        *--place = &lane->current;
        *--place = &lane->successor;
    }
    process->arguments = (struct argument_watch){0};
    attachment_ask_renewal(self);
    MAIN(self)->renewal_due = TIME_NEVER;
    if (open_session(self, &MAIN(self)->current, PURPOSE_EVENTS, err))
        return self;
    free(self);
    return NULL;
}

static void conclude_walk(struct attachment *self)
{
    struct heap_walk *walk = self->walks;
    close_session(self, &self->walker);
    self->walks = walk->next;
    walk->done(walk);
}

bool attachment_close(struct attachment *self)
{
    if (!self)
        return true;
    while (self->walks) {
        error_set(&self->walks->failure, CAUSE_FAILED, "it ended, or its recording did");
        conclude_walk(self);
    }
    for (size_t i = 0; i < SESSION_COUNT; i++)
        close_session(self, self->sessions[i]);
    counter_watch_free(&self->process->counters);
    complaints_forget(&self->process->complaints, NULL);
    bool is_clean = !self->may_have_leaked;
    free(self);
    return is_clean;
}

/* False when the session is finished; *broken then has a cause if its stream made no sense. */
static bool take_in(struct attachment *self, struct pipe_session *session, struct error *broken)
{
    struct link *link = session->link;
    broken->cause = CAUSE_NONE;
    if (self->is_stopping && link->has_started)
        buffer_clear(&link->input);
    else if (link->has_started && !intake_consume(&session->intake, &link->input, broken))
        return false;
    link_resume(link);
    return link->state != LINK_ENDED && !session->intake.has_ended;
}

static bool has_timed_out(const struct attachment *self, const struct link *link, int64_t now)
{
    return link && link->has_started && link->stop_asked_at && now - link->stop_asked_at > self->timeout;
}

static void report_break(struct attachment *self, const struct lane *lane, const struct error *broken, int64_t now)
{
    const struct traced_process *process = self->process;
    error_set(&self->trouble, broken->cause, "%s", broken->message);
    process_log_warn(process->log, "The events of %s (pid %" PRIu32 ") break off at %s: %s.", process->info.name,
                     process->info.pid, timestamp_text(now).text, broken->message);
    struct loss loss = {SESSION_USER, LOSS_RUNTIME,     0, LESSER(lane->current.intake.proven, now),
                        now,          process->info.pid};
    process->host->lost(process->host, &loss);
}

static void report_abrupt_end(const struct traced_process *process, int64_t now)
{
    targets_note_runtime(process->host->targets, process->info.pid, RUNTIME_ENDED_ABRUPTLY);
    process_log_warn(process->log,
                     "%s (pid %" PRIu32 ") ended abruptly at %s, so the events of its last 100ms are missing. "
                     "If an unhandled exception ended it, its standard error names that.",
                     process->info.name, process->info.pid, timestamp_text(now).text);
}

static void explain_end(struct attachment *self, const struct lane *lane, const struct error *broken, int64_t now)
{
    const struct link *link = lane->current.link;
    bool is_main = lane == MAIN(self);
    if (self->is_stopping || lane->current.intake.has_ended || link->must_be_repeated || (link->was_let_go && !is_main))
        return;
    if (link->was_let_go)
        report_break(self, lane, &(struct error){CAUSE_NONE, "the agent stood still, and was cut off to spare it"},
                     now);
    else if (!link->has_started)
        self->trouble = is_main || MAIN(self)->current.link ? link->failure : self->trouble;
    else if (broken->cause)
        report_break(self, lane, broken, now);
    else if (link->state != LINK_ENDED)
        report_break(self, lane, &(struct error){CAUSE_TIMEOUT, "it did not end the session that was being replaced"},
                     now);
    else if (is_main)
        report_abrupt_end(self->process, now);
}

static void promote_successor(struct attachment *self, struct lane *lane)
{
    lane->successor.intake.inherited = lane->current.intake.bequeathed;
    lane->current.intake.bequeathed = (struct overlap){0};
    close_session(self, &lane->current);
    lane->current = lane->successor;
    lane->successor.link = NULL;
    /* The old session's last sequence point may not have come, and the new one's stacks must not pile on its. */
    process_log_add_sequence_point(self->process->log);
}

static void end_current(struct attachment *self, struct lane *lane, int64_t now)
{
    const struct link *link = lane->current.link;
    bool must_be_repeated = (link->must_be_repeated || link->was_let_go) && !self->is_stopping;
    bool was_asked = link->stop_asked_at != 0;
    close_session(self, &lane->current);
    if (lane == MAIN(self) && must_be_repeated)
        open_session(self, &lane->current, PURPOSE_EVENTS, &self->trouble);
    else if (lane->request_hash && lane->renewal_due == TIME_NEVER)
        lane->renewal_due = must_be_repeated || was_asked ? 0 : now + RENEWAL_RETRY;
}

static void advance_current(struct attachment *self, struct lane *lane, int64_t now)
{
    struct error broken;
    while (lane->current.link &&
           (!take_in(self, &lane->current, &broken) || has_timed_out(self, lane->current.link, now))) {
        explain_end(self, lane, &broken, now);
        if (lane->successor.link)
            promote_successor(self, lane);
        else
            end_current(self, lane, now);
    }
}

/* When any session ends, its providers forget their arguments, though other sessions still have them on. So an anchor,
 * which wants none of their events, gives the arguments again and stays. The runtime serves requests in order: queued
 * right behind a stop, it leaves them without for a moment only. */
static void open_anchor(struct attachment *self, struct pipe_session *anchor)
{
    close_session(self, anchor);
    if (!self->is_stopping)
        open_session(self, anchor, PURPOSE_ANCHOR, &self->trouble);
}

static void abandon_renewal(struct attachment *self, struct lane *lane, int64_t now)
{
    lane->current.intake.is_being_replaced = false;
    overlap_free(&lane->current.intake.bequeathed);
    lane->renewal_due = now + RENEWAL_RETRY;
    if (lane == MAIN(self))
        open_anchor(self, &self->anchor);
}

/* The successor's bytes wait in memory until the current session has ended. */
static void advance_successor(struct attachment *self, struct lane *lane, int64_t now)
{
    const struct link *link = lane->successor.link;
    if (link && link->has_started && !lane->current.link->stop_asked_at) {
        self->trouble.cause = CAUSE_NONE;
        if (lane != MAIN(self)) {
            stop_quietly(self, lane->current.link);
            return;
        }
        link_stop(lane->current.link);
        open_anchor(self, &self->anchor);
    } else if (link && !link->has_started && link->state == LINK_ENDED) {
        self->trouble = link->failure;
        close_session(self, &lane->successor);
        abandon_renewal(self, lane, now);
    }
}

static void conclude_sampling(struct attachment *self, int64_t now)
{
    const struct traced_process *process = self->process;
    bool is_empty = self->sampler.intake.sampled.count == 0;
    self->sampling_try = is_empty && self->sampling_try < SAMPLING_TRIES ? self->sampling_try + 1 : 0;
    if (is_empty && !self->sampling_try)
        process_log_warn(process->log,
                         "%s (pid %" PRIu32 ") gave no managed stacks at %s; it gives none during a collection.",
                         process->info.name, process->info.pid, timestamp_text(now).text);
    /* It may be killed before the flush. */
    if (!is_empty && !self->has_frames)
        self->rundown_due = now;
    self->has_frames |= !is_empty;
}

static void advance_helper(struct attachment *self, struct pipe_session *helper, int64_t now)
{
    struct error broken;
    const struct link *link = helper->link;
    if (!link || (take_in(self, helper, &broken) && !has_timed_out(self, link, now)))
        return;
    bool is_quiet = helper == &self->side || helper == &self->sampler;
    if (is_quiet && link->stop_asked_at && !link->has_started && self->process->arguments.own_ends)
        self->process->arguments.own_ends--;
    if ((link->has_started || link->failure.cause) && !self->main_ended_at)
        self->trouble = link->failure;
    if (helper == &self->sampler && !self->is_stopping)
        conclude_sampling(self, now);
    close_session(self, helper);
}

static bool is_unsteady(const struct pipe_session *anchor)
{
    return anchor->link && (!anchor->intake.began || anchor->link->stop_asked_at);
}

static bool is_anchoring(const struct attachment *self)
{
    return is_unsteady(&self->anchor) || is_unsteady(&self->spare_anchor);
}

static int64_t gave_all_at(const struct pipe_session *anchor)
{
    return anchor->intake.purpose == PURPOSE_ANCHOR ? anchor->intake.began : 0;
}

static void report_unheard(struct attachment *self, int64_t until)
{
    const struct traced_process *process = self->process;
    process_log_warn(process->log,
                     "Another tool ended a session in %s (pid %" PRIu32 "), so events that need provider arguments, "
                     "such as http.request, may be missing for %s from %s.",
                     process->info.name, process->info.pid, duration_text(until - self->unheard_since).text,
                     timestamp_text(self->unheard_since).text);
    struct loss loss = {SESSION_USER, LOSS_RUNTIME, 0, self->unheard_since, until, process->info.pid};
    self->unheard_since = 0;
    process->host->lost(process->host, &loss);
}

/* Ending an anchor looks to another agent like any tool's end, and it would answer in kind for ever. Starting one shows
 * nowhere. So with a spare, every other answer is silent, and the exchange dies out. Returns when to look again. */
static int64_t restore_arguments(struct attachment *self, int64_t now)
{
    struct argument_watch *watch = &self->process->arguments;
    if (is_anchoring(self) || MAIN(self)->successor.link)
        return TIME_NEVER;
    if (watch->logging == LOGGING_HEARD && !(self->anchor.link && self->spare_anchor.link)) {
        watch->logging = LOGGING_TOLD_AGAIN;
        open_session(self, self->anchor.link ? &self->spare_anchor : &self->anchor, PURPOSE_LOGGING_ANCHOR,
                     &self->trouble);
        return TIME_NEVER;
    }
    argument_watch_note_given(watch, GREATER(gave_all_at(&self->anchor), gave_all_at(&self->spare_anchor)));
    int64_t since = argument_watch_silent_since(watch, self->process->host->plan.needs);
    if (self->unheard_since && (watch->given_at > self->unheard_since || since == TIME_NEVER))
        report_unheard(self, now);
    int64_t due = GREATER(self->unheard_since ? 0 : time_add(since, USUAL_DELAY), self->anchoring_allowed_at);
    if (now < due)
        return due;
    self->unheard_since = self->unheard_since ? self->unheard_since : since;
    if (self->anchor.link && self->spare_anchor.link) {
        link_stop(self->spare_anchor.link);
        link_stop(self->anchor.link);
        return TIME_NEVER;
    }
    self->anchoring_allowed_at = now + ANCHORING_PERIOD;
    open_anchor(self, self->anchor.link ? &self->spare_anchor : &self->anchor);
    return self->anchoring_allowed_at;
}

/* Only the end of a session shows what a thread lost last, so one that may have overflowed is replaced. */
static int64_t renewal_time(const struct attachment *self, const struct lane *lane)
{
    const struct pipe_session *current = &lane->current;
    int64_t due = lane->renewal_due;
    if (current->link && current->intake.may_hide_loss && due == TIME_NEVER && lane->purpose != PURPOSE_METHODS)
        due = GREATER(self->flush_asked_at ? 0 : current->link->heard_at + USUAL_DELAY, lane->loss_check_allowed_at);
    bool is_busy =
        lane->successor.link || (current->link && (!current->link->has_started || current->link->stop_asked_at));
    /* A provider may be moving from one to another, so none ends before the main one's successor is asked for. */
    return is_busy || is_anchoring(self) ? TIME_NEVER : due;
}

static void start_renewal(struct attachment *self, struct lane *lane, int64_t now)
{
    lane->renewal_due = TIME_NEVER;
    lane->loss_check_allowed_at = now + LOSS_CHECK_PERIOD;
    if (!lane->current.link) {
        if (!open_session(self, &lane->current, lane->purpose, &self->trouble))
            lane->renewal_due = now + RENEWAL_RETRY;
        return;
    }
    /* Meters take another interval or limit only once all their sessions have ended. */
    if (!lane->request_hash || lane->purpose >= PURPOSE_METERS) {
        stop_quietly(self, lane->current.link);
        return;
    }
    lane->current.intake.is_being_replaced = true;
    lane->current.intake.bequeathed.first_ticks = (uint64_t)(now - self->process->endpoint.clock_offset);
    if (lane == MAIN(self))
        self->process->arguments.own_ends = 0; /* Their markers may be among what was lost. */
    if (lane == MAIN(self) && self->anchor.link)
        link_stop(self->anchor.link);
    if (!open_session(self, &lane->successor, lane->purpose, &self->trouble))
        abandon_renewal(self, lane, now);
}

/* A session that the Meters have refused must end, or it keeps the one in its way alive. Asking again is worth it at
 * once when another tool has left, and now and then for a listener inside the process, whose going shows nowhere. */
static int64_t tend_meters(struct attachment *self, int64_t now)
{
    struct lane *lane = &self->lanes[PURPOSE_METERS];
    const struct counter_watch *watch = &self->process->counters;
    bool has_other_left = self->other_ends != self->process->arguments.other_ends;
    if (!lane->current.link && watch->holder && has_other_left) {
        self->other_ends = self->process->arguments.other_ends;
        self->meters_retry = 0;
        lane->renewal_due = LESSER(lane->renewal_due, now + FIRST_METERS_RETRY);
    }
    if (!lane->current.link || lane->current.link->stop_asked_at)
        return TIME_NEVER;
    int64_t due = watch->has_joined && has_other_left ? 0 : counter_watch_restart_time(watch);
    if (now < due)
        return due;
    stop_quietly(self, lane->current.link);
    lane->renewal_due = now + (watch->reported_at ? 0 : self->meters_retry);
    self->meters_retry =
        watch->reported_at ? 0 : LESSER(2 * self->meters_retry + FIRST_METERS_RETRY, LONGEST_METERS_RETRY);
    return TIME_NEVER;
}

/* A process that has grown towards its limit can no longer afford the buffers that it was given. */
static void check_memory(struct attachment *self, int64_t now)
{
    const struct traced_process *process = self->process;
    self->memory_check_due = now + MEMORY_CHECK_PERIOD;
    uint64_t affordable =
        GREATER(request_memory(process->host->plan.settings, &process->endpoint.memory_group), MEGABYTE);
    for (struct lane *lane = self->lanes; lane <= &self->lanes[PURPOSE_STACKS]; lane++)
        if (lane->current.link && !lane->successor.link && lane->current.intake.buffer_size > 2 * affordable)
            lane->renewal_due = LESSER(lane->renewal_due, now);
}

/* Rules wait only for the sessions that they read; a flush waits for all. */
static bool is_awaited(const struct attachment *self, const struct lane *lane, bool by_flush)
{
    return lane->current.link && lane->current.link->has_started && lane->purpose < RECORDING_PURPOSE_COUNT &&
           (by_flush || lane == MAIN(self) || request_is_tapped(self->process->host->plan.needs, lane->purpose));
}

static int64_t proven_time(struct attachment *self, bool by_flush)
{
    int64_t proven = TIME_NEVER;
    for (struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++)
        if (is_awaited(self, lane, by_flush))
            proven = LESSER(proven, lane->current.intake.proven);
    return proven;
}

/* The next batch of a lively stream is as good as a barrier, and free. */
static int64_t barrier_time(struct attachment *self)
{
    if (proven_time(self, true) < self->flush_asked_at)
        return 0;
    int64_t due = TIME_NEVER;
    for (struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++)
        if (is_awaited(self, lane, false) && lane->current.intake.proven < self->barrier_wanted)
            due =
                LESSER(due, LESSER(lane->current.link->heard_at + BATCH_PERIOD, self->barrier_asked_at + USUAL_DELAY));
    return due;
}

static bool is_being_renewed(struct attachment *self)
{
    for (struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++)
        if (lane->successor.link)
            return true;
    return false;
}

static int64_t side_time(struct attachment *self)
{
    if (self->side.link || is_being_renewed(self))
        return TIME_NEVER;
    return GREATER(LESSER(barrier_time(self), self->rundown_due), self->side_allowed_at);
}

static void start_side(struct attachment *self, int64_t now)
{
    bool is_rundown = now >= self->rundown_due;
    if (is_rundown) {
        self->rundown_period = LESSER(self->rundown_period * RUNDOWN_BACKOFF, LONGEST_RUNDOWN_PERIOD);
        self->rundown_due = self->lanes[PURPOSE_METHODS].request_hash ? now + self->rundown_period : TIME_NEVER;
    }
    self->side_allowed_at = GREATER(self->side_allowed_at, now - SIDE_BURST * SIDE_PERIOD) + SIDE_PERIOD;
    if (open_session(self, &self->side, is_rundown ? PURPOSE_RUNDOWN : PURPOSE_BARRIER, &self->trouble))
        stop_quietly(self, self->side.link);
}

/* Whether the runtime has a request of ours to serve. */
static bool is_serving(const struct attachment *self)
{
    for (size_t i = 0; i < SESSION_COUNT; i++) {
        const struct link *link = self->sessions[i]->link;
        if (link && (!link->has_started || link->stop_asked_at))
            return true;
    }
    return false;
}

/* The runtime serves one request at a time, and a stop takes it 100 ms. Nothing may come between the sampler's start
 * and its stop, or it would go on pausing the application meanwhile. Returns when to look again. */
static int64_t tend_sampler(struct attachment *self, int64_t now)
{
    if (!self->sampler.link && !is_serving(self) &&
        !open_session(self, &self->sampler, PURPOSE_THREAD_STACKS, &self->trouble))
        self->sampling_try = 0;
    struct link *link = self->sampler.link;
    if (!link || (self->sampling_try > 1 && !link->has_started))
        return TIME_NEVER;
    int64_t stop_at = self->sampling_try > 1 ? link->started_at + (FIRST_SAMPLING_WAIT << (self->sampling_try - 2)) : 0;
    if (now < stop_at)
        return stop_at;
    stop_quietly(self, link);
    return TIME_NEVER;
}

/* A walk takes two sessions in turn, and its graph is made with the first. */
static void start_walk(struct attachment *self, struct heap_walk *walk)
{
    enum purpose purpose = walk->graph ? PURPOSE_HEAP : PURPOSE_TYPE_NAMES;
    if (!walk->graph)
        walk->graph = heap_graph_create(request_heap_graph_memory(&self->process->endpoint.memory_group));
    if (!(walk->graph || error_no_memory(&walk->failure)) ||
        !open_session(self, &self->walker, purpose, &walk->failure))
        return;
    self->walker.intake.walk = purpose == PURPOSE_HEAP ? walk : NULL;
    /* The whole walk is in the buffer before the runtime answers, and any session that started meanwhile would set off
     * another. */
    stop_quietly(self, self->walker.link);
}

static void take_in_walk(struct attachment *self, struct heap_walk *walk)
{
    const struct link *link = self->walker.link;
    struct error broken;
    if (take_in(self, &self->walker, &broken))
        return;
    if (!link->has_started && self->process->arguments.own_ends)
        self->process->arguments.own_ends--;
    if (broken.cause || link->failure.cause)
        walk->failure = broken.cause ? broken : link->failure;
    else if (!self->walker.intake.has_ended)
        error_set(&walk->failure, CAUSE_FAILED, "its list of objects broke off");
    else if (self->walker.intake.walk && !walk->time && !walk->failure.cause)
        error_set(&walk->failure, CAUSE_FAILED, "its runtime listed no objects");
    close_session(self, &self->walker);
}

/* Threads' stacks come first, being quick and of the moment. Returns when to look again. */
static int64_t tend_walker(struct attachment *self, int64_t now)
{
    for (struct heap_walk *walk; (walk = self->walks); conclude_walk(self)) {
        if (self->walker.link)
            take_in_walk(self, walk);
        bool has_result = !self->walker.link && (walk->time || walk->failure.cause);
        if (!has_result && now >= walk->deadline)
            error_set(&walk->failure, CAUSE_TIMEOUT, "it did not answer in time; see whether it is stopped or hung");
        else if (!has_result && self->has_begun && !self->is_stopping && !self->sampling_try && !is_serving(self))
            start_walk(self, walk);
        if (now < walk->deadline && (self->walker.link || !(walk->time || walk->failure.cause)))
            return walk->deadline;
    }
    return TIME_NEVER;
}

static bool is_flushed(struct attachment *self)
{
    bool awaits_rundown =
        self->rundown_due <= self->flush_asked_at || (self->side.link && self->side.intake.has_rundown);
    return proven_time(self, true) >= self->flush_asked_at && !awaits_rundown && !is_being_renewed(self);
}

static int64_t start_what_is_due(struct attachment *self, int64_t now)
{
    if (self->walker.link)
        return TIME_NEVER;
    if (self->sampling_try && self->has_begun) {
        int64_t next = tend_sampler(self, now);
        if (self->sampling_try)
            return next;
    }
    if (now >= self->memory_check_due)
        check_memory(self, now);
    int64_t arguments_due = restore_arguments(self, now), meters_due = tend_meters(self, now);
    int64_t next = LESSER(self->memory_check_due, LESSER(arguments_due, meters_due));
    for (struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++)
        if (now >= renewal_time(self, lane))
            start_renewal(self, lane, now);
    if (now >= side_time(self))
        start_side(self, now);
    if (self->flush_asked_at && is_flushed(self))
        self->flush_asked_at = 0;
    for (struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++)
        next = LESSER(next, renewal_time(self, lane));
    return LESSER(next, side_time(self));
}

/* A burst is better left in the runtime's buffer than dropped on the way to the disk, where it would take other
 * processes' events with it. But an application cannot exit while it is not read, so a stuck disk is not waited for. */
static int64_t pace(struct attachment *self, int64_t now)
{
    if (!process_log_is_congested(self->process->log)) {
        self->congested_since = 0;
        return TIME_NEVER;
    }
    if (!self->congested_since)
        self->congested_since = now;
    int64_t resume_at = TIME_NEVER;
    for (struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++) {
        struct link *link = lane->current.link;
        if (link && link->is_in_burst && !self->is_stopping && now - self->congested_since <= LONGEST_PAUSE) {
            link_pause(link);
            resume_at = now + PAUSE_STEP;
        }
    }
    return resume_at;
}

static int64_t next_timeout(const struct attachment *self)
{
    int64_t next = self->main_ended_at ? self->main_ended_at + self->timeout + 1 : TIME_NEVER;
    for (size_t i = 0; i < SESSION_COUNT; i++) {
        const struct link *link = self->sessions[i]->link;
        if (link && link->has_started && link->stop_asked_at && link != self->walker.link)
            next = LESSER(next, link->stop_asked_at + self->timeout + 1);
    }
    return next;
}

static bool is_starting(struct attachment *self)
{
    for (struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++)
        if (lane->renewal_due == 0 || (lane->current.link && !lane->current.link->has_started))
            return true;
    return false;
}

int64_t attachment_advance(struct attachment *self)
{
    int64_t now = clock_now();
    advance_helper(self, &self->sampler, now);
    advance_helper(self, &self->side, now);
    advance_helper(self, &self->anchor, now);
    advance_helper(self, &self->spare_anchor, now);
    for (struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++) {
        /* A rundown replaces the names so far, so those of newer code wait for it. */
        if (lane->purpose != PURPOSE_METHODS || !self->side.link || !self->side.intake.has_rundown)
            advance_current(self, lane, now);
        advance_successor(self, lane, now);
    }
    const struct link *link = MAIN(self)->current.link;
    if (!link && !self->main_ended_at)
        self->main_ended_at = now;
    int64_t walker_due = tend_walker(self, now);
    int64_t next = link && link->has_started && !self->is_stopping ? start_what_is_due(self, now) : TIME_NEVER;
    self->has_begun |= link && !is_starting(self);
    int64_t resume_at = pace(self, now);
    return LESSER(LESSER(next, resume_at), LESSER(walker_due, next_timeout(self)));
}

bool attachment_ask_barrier(struct attachment *self, int64_t time)
{
    int64_t proven = proven_time(self, false);
    bool was_satisfied = proven >= self->barrier_wanted;
    if (was_satisfied)
        self->barrier_asked_at = clock_now();
    self->barrier_wanted = GREATER(self->barrier_wanted, time);
    return was_satisfied && proven < time;
}

void attachment_ask_flush(struct attachment *self)
{
    int64_t now = clock_now();
    self->flush_asked_at = now;
    self->side_allowed_at = LESSER(self->side_allowed_at, now - SIDE_PERIOD);
    for (struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++)
        lane->loss_check_allowed_at = 0;
    if (self->has_frames || self->sampling_try) {
        self->has_frames = true;
        self->rundown_due = now;
    }
}

void attachment_ask_thread_stacks(struct attachment *self)
{
    self->sampling_try = GREATER(self->sampling_try, 1);
}

void attachment_ask_heap(struct attachment *self, struct heap_walk *walk)
{
    struct heap_walk **end = &self->walks;
    while (*end)
        end = &(*end)->next;
    *end = walk;
    walk->next = NULL;
}

static void for_each_link(struct attachment *self, void (*act)(struct link *link))
{
    for (size_t i = 0; i < SESSION_COUNT; i++)
        if (self->sessions[i]->link)
            act(self->sessions[i]->link);
}

void attachment_ask_stop(struct attachment *self)
{
    self->is_stopping = true;
    for_each_link(self, link_stop);
}

void attachment_ask_drain(struct attachment *self)
{
    for_each_link(self, link_cut);
}

/* A process that exits ends its sessions one by one, and the last may hold its method names. */
static bool is_over(const struct attachment *self, int64_t now)
{
    bool has_links = false;
    for (size_t i = 0; i < SESSION_COUNT; i++)
        has_links |= self->sessions[i]->link != NULL;
    return !MAIN(self)->current.link &&
           (!has_links || (!self->is_stopping && (self->trouble.cause || now - self->main_ended_at > self->timeout)));
}

struct attachment_state attachment_state(const struct attachment *self)
{
    int64_t now = clock_now();
    const struct link *link = MAIN(self)->current.link;
    struct attachment_state state = {
        .is_recording = link && link->has_started && self->has_begun,
        .is_over = is_over(self, now),
        .trouble = self->trouble.cause ? self->trouble.message : NULL,
    };
    for (size_t i = 0; i < SESSION_COUNT; i++) {
        const struct link *each = self->sessions[i]->link;
        state.is_silent |= each && each->state == LINK_REQUESTED && now - each->requested_at > self->timeout;
    }
    state.is_changing = self->anchor.link && !self->anchor.link->has_started;
    for (const struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++)
        state.is_changing |=
            lane->renewal_due == 0 || lane->successor.link || (lane->current.link && !lane->current.link->has_started);
    state.is_changing &= link && !state.is_silent;
    state.is_flushing = link ? link->has_started && self->flush_asked_at : !state.is_over;
    return state;
}

/* Silence counts only when it is the stream's, and not the agent's being slow to read. */
static int64_t likely_by_silence(struct lane *lane, int64_t now)
{
    const struct link *link = lane->current.link;
    if (now - link->heard_at > USUAL_DELAY && now - lane->quiet_at > SOCKET_CHECK_PERIOD && !link_has_unread(link))
        lane->quiet_at = now;
    return lane->quiet_at - USUAL_DELAY;
}

static void lower_progress(const struct attachment *self, struct lane *lane, struct progress *progress)
{
    int64_t now = clock_now();
    const struct intake *intake = &lane->current.intake;
    int64_t proven = intake->proven, silent_until = likely_by_silence(lane, now);
    int64_t likely = GREATER(GREATER(proven, intake->whole_until), silent_until);
    if (lane->successor.link && lane->successor.link->has_started) {
        proven = LESSER(proven, lane->successor.link->requested_at);
        likely = LESSER(likely, lane->successor.link->requested_at);
    }
    /* A stream that chatters without getting anywhere must not stop the others' events. */
    likely = GREATER(likely, now - self->process->host->plan.settings->triggers.max_wait);
    progress_add_proof(progress, self->process->info.pid, proven);
    progress->likely = LESSER(progress->likely, likely);
}

void attachment_lower_progress(struct attachment *self, struct progress *progress)
{
    for (struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++)
        if (is_awaited(self, lane, false))
            lower_progress(self, lane, progress);
}
