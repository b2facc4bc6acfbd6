#include "session/eventpipe/attachment.h"
#include "base/array.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "session/eventpipe/link.h"
#include <inttypes.h>
#include <stdlib.h>

#define LEAST_MEMORY (16 * MEGABYTE)
#define MOST_MEMORY (128 * MEGABYTE)
#define SHARE_OF_MACHINE 32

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

/* A crashed process gives no rundown, so one is taken early, and again as ever less new code is compiled. */
#define FIRST_RUNDOWN (500 * MILLISECOND)
#define RUNDOWN_MEGABYTES 64
#define RUNDOWN_BACKOFF 4
#define LONGEST_RUNDOWN_PERIOD HOUR

/* Absent while `link` is NULL. */
struct pipe_session {
    struct link *link;
    struct intake intake;
};

struct attachment {
    struct traced_process *process;
    void (*changed)(void *context);
    void *context;
    int64_t timeout;
    struct pipe_session current, successor, side, anchor, spare_anchor;

    int64_t barrier_wanted, barrier_asked_at, side_allowed_at;
    int64_t anchoring_allowed_at;
    int64_t renewal_due, loss_check_allowed_at;
    int64_t rundown_due, rundown_period;
    int64_t unheard_since;   /* While the arguments are being given again after another's session has ended; else 0. */
    int64_t flush_asked_at;  /* Or 0. */
    int64_t quiet_at;        /* When the socket was last seen empty. */
    int64_t congested_since; /* Or 0. */
    bool is_stopping, may_have_leaked;
    struct error trouble;
};

struct session_request attachment_request(const struct session_plan *plan)
{
    uint64_t memory = plan->settings->user.memory;
    if (memory == 0)
        memory = GREATER(LEAST_MEMORY, LESSER(uv_get_total_memory() / SHARE_OF_MACHINE, MOST_MEMORY));
    return (struct session_request){.providers = plan->needs->providers,
                                    .provider_count = plan->needs->provider_count,
                                    .megabytes = (uint32_t)GREATER(1, LESSER(memory / MEGABYTE, UINT32_MAX)),
                                    .stacks = plan->needs->user_stacks,
                                    .rundown = plan->needs->user_stacks};
}

static bool open_session(struct attachment *self, struct pipe_session *session, const struct session_request *request,
                         struct error *err)
{
    struct traced_process *process = self->process;
    intake_init(&session->intake, process, request, session == &self->current || session == &self->successor);
    session->link = link_open(process->host->loop, &process->endpoint, request, self->changed, self->context, err);
    return session->link != NULL;
}

static bool open_recording(struct attachment *self, struct pipe_session *session, struct error *err)
{
    struct session_request request = attachment_request(&self->process->host->plan);
    self->renewal_due = TIME_NEVER;
    if (request.rundown && self->rundown_due == TIME_NEVER)
        self->rundown_due = clock_now() + FIRST_RUNDOWN;
    return open_session(self, session, &request, err);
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

struct attachment *attachment_open(struct traced_process *process, void (*changed)(void *context), void *context,
                                   struct error *err)
{
    struct attachment *self = malloc(sizeof *self);
    if (!self) {
        error_no_memory(err);
        return NULL;
    }
    *self = (struct attachment){.process = process,
                                .changed = changed,
                                .context = context,
                                .timeout = process->host->plan.settings->snapshots.timeout,
                                .rundown_due = TIME_NEVER,
                                .rundown_period = FIRST_RUNDOWN};
    process->arguments = (struct argument_watch){0};
    if (open_recording(self, &self->current, err))
        return self;
    free(self);
    return NULL;
}

bool attachment_close(struct attachment *self)
{
    if (!self)
        return true;
    close_session(self, &self->current);
    close_session(self, &self->successor);
    close_session(self, &self->side);
    close_session(self, &self->anchor);
    close_session(self, &self->spare_anchor);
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

static void report_break(struct attachment *self, const struct error *broken, int64_t now)
{
    const struct traced_process *process = self->process;
    error_set(&self->trouble, broken->cause, "%s", broken->message);
    process_log_warn(process->log, "The events of %s (pid %" PRIu32 ") break off at %s: %s.", process->info.name,
                     process->info.pid, timestamp_text(now).text, broken->message);
    struct loss loss = {SESSION_USER, LOSS_RUNTIME,     0, LESSER(self->current.intake.proven, now),
                        now,          process->info.pid};
    process->host->lost(process->host, &loss);
}

static void explain_end(struct attachment *self, const struct error *broken, int64_t now)
{
    const struct traced_process *process = self->process;
    const struct link *link = self->current.link;
    if (self->is_stopping || self->current.intake.has_ended || link->must_be_repeated)
        return;
    if (link->was_let_go)
        report_break(self, &(struct error){CAUSE_NONE, "the agent stood still, and was cut off to spare it"}, now);
    else if (!link->has_started)
        self->trouble = link->failure;
    else if (broken->cause)
        report_break(self, broken, now);
    else if (link->state != LINK_ENDED)
        report_break(self, &(struct error){CAUSE_TIMEOUT, "it did not end the session that was being replaced"}, now);
    else
        process_log_warn(process->log,
                         "%s (pid %" PRIu32 ") ended abruptly at %s, so the events of its last 100ms are missing. "
                         "If an unhandled exception ended it, its standard error names that.",
                         process->info.name, process->info.pid, timestamp_text(now).text);
}

static void promote_successor(struct attachment *self)
{
    self->successor.intake.inherited = self->current.intake.bequeathed;
    self->current.intake.bequeathed = (struct overlap){0};
    close_session(self, &self->current);
    self->current = self->successor;
    self->successor.link = NULL;
    /* The old session's last sequence point may not have come, and the new one's stacks must not pile on its. */
    process_log_add_sequence_point(self->process->log);
}

static void advance_current(struct attachment *self, int64_t now)
{
    struct error broken;
    while (self->current.link &&
           (!take_in(self, &self->current, &broken) || has_timed_out(self, self->current.link, now))) {
        bool must_be_repeated = (self->current.link->must_be_repeated || self->current.link->was_let_go) &&
                                !self->is_stopping && !self->successor.link;
        explain_end(self, &broken, now);
        if (self->successor.link)
            promote_successor(self);
        else
            close_session(self, &self->current);
        if (must_be_repeated)
            open_recording(self, &self->current, &self->trouble);
    }
}

/* When any session ends, its providers forget their arguments, though other sessions still have them on. So an anchor,
 * which wants none of their events, gives the arguments again and stays. The runtime serves requests in order: queued
 * right behind a stop, it leaves them without for a moment only. */
static void open_anchor(struct attachment *self, struct pipe_session *anchor)
{
    const struct needs *needs = self->process->host->plan.needs;
    struct provider_need *providers = calloc(needs->provider_count + 1, sizeof *providers);
    struct session_request request = {.providers = providers, .megabytes = 1};
    for (const struct provider_need *each = needs->providers;
         providers && each < needs->providers + needs->provider_count; each++)
        if (each->arguments)
            providers[request.provider_count++] =
                (struct provider_need){.name = each->name, .level = 1, .arguments = each->arguments};
    close_session(self, anchor);
    if (!providers)
        error_no_memory(&self->trouble);
    else if (request.provider_count && !self->is_stopping)
        open_session(self, anchor, &request, &self->trouble);
    free(providers);
}

static void abandon_renewal(struct attachment *self, int64_t now)
{
    self->current.intake.is_being_replaced = false;
    overlap_free(&self->current.intake.bequeathed);
    self->renewal_due = now + RENEWAL_RETRY;
    open_anchor(self, &self->anchor);
}

/* The successor's bytes wait in memory until the current session has ended. */
static void advance_successor(struct attachment *self, int64_t now)
{
    const struct link *link = self->successor.link;
    if (link && link->has_started && !self->current.link->stop_asked_at) {
        self->trouble.cause = CAUSE_NONE;
        link_stop(self->current.link);
        open_anchor(self, &self->anchor);
    } else if (link && !link->has_started && link->state == LINK_ENDED) {
        self->trouble = link->failure;
        close_session(self, &self->successor);
        abandon_renewal(self, now);
    }
}

static void advance_helper(struct attachment *self, struct pipe_session *helper, int64_t now)
{
    struct error broken;
    const struct link *link = helper->link;
    if (!link || (take_in(self, helper, &broken) && !has_timed_out(self, link, now)))
        return;
    if (helper == &self->side && !link->has_started && self->process->arguments.own_ends)
        self->process->arguments.own_ends--;
    if (link->has_started || link->failure.cause)
        self->trouble = link->failure;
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
    if (is_anchoring(self) || self->successor.link)
        return TIME_NEVER;
    argument_watch_note_given(watch, GREATER(self->anchor.intake.began, self->spare_anchor.intake.began));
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
static int64_t renewal_time(const struct attachment *self)
{
    const struct pipe_session *current = &self->current;
    int64_t due = self->renewal_due;
    if (current->intake.may_hide_loss && due == TIME_NEVER)
        due = GREATER(self->flush_asked_at ? 0 : current->link->heard_at + USUAL_DELAY, self->loss_check_allowed_at);
    return self->successor.link || is_anchoring(self) ? TIME_NEVER : due;
}

static void start_renewal(struct attachment *self, int64_t now)
{
    self->loss_check_allowed_at = now + LOSS_CHECK_PERIOD;
    self->process->arguments.own_ends = 0; /* Their markers may be among what was lost. */
    self->current.intake.is_being_replaced = true;
    self->current.intake.bequeathed.first_ticks = (uint64_t)(now - self->process->endpoint.clock_offset);
    if (self->anchor.link)
        link_stop(self->anchor.link);
    if (!open_recording(self, &self->successor, &self->trouble))
        abandon_renewal(self, now);
}

/* The next batch of a lively stream is as good as a barrier, and free. */
static int64_t barrier_time(const struct attachment *self)
{
    if (self->current.intake.proven >= self->barrier_wanted)
        return TIME_NEVER;
    if (self->current.intake.proven < self->flush_asked_at)
        return 0;
    return LESSER(self->current.link->heard_at + BATCH_PERIOD, self->barrier_asked_at + USUAL_DELAY);
}

static int64_t side_time(const struct attachment *self)
{
    if (self->side.link || self->successor.link)
        return TIME_NEVER;
    int64_t due = LESSER(barrier_time(self), self->current.intake.has_rundown ? self->rundown_due : TIME_NEVER);
    return GREATER(due, self->side_allowed_at);
}

static void start_side(struct attachment *self, int64_t now)
{
    struct session_request request = link_idle_request();
    request.rundown = self->current.intake.has_rundown && now >= self->rundown_due;
    if (request.rundown) {
        request.megabytes = RUNDOWN_MEGABYTES;
        self->rundown_period = LESSER(self->rundown_period * RUNDOWN_BACKOFF, LONGEST_RUNDOWN_PERIOD);
        self->rundown_due = now + self->rundown_period;
    }
    self->side_allowed_at = GREATER(self->side_allowed_at, now - SIDE_BURST * SIDE_PERIOD) + SIDE_PERIOD;
    if (!open_session(self, &self->side, &request, &self->trouble))
        return;
    self->process->arguments.own_ends++;
    link_stop(self->side.link);
}

static bool is_flushed(const struct attachment *self)
{
    bool awaits_rundown = (self->current.intake.has_rundown && self->rundown_due <= self->flush_asked_at) ||
                          (self->side.link && self->side.intake.has_rundown);
    return self->current.intake.proven >= self->flush_asked_at && !awaits_rundown && !self->successor.link;
}

static int64_t start_what_is_due(struct attachment *self, int64_t now)
{
    int64_t next_look = restore_arguments(self, now);
    if (now >= renewal_time(self))
        start_renewal(self, now);
    if (now >= side_time(self))
        start_side(self, now);
    if (self->flush_asked_at && is_flushed(self))
        self->flush_asked_at = 0;
    return LESSER(next_look, LESSER(renewal_time(self), side_time(self)));
}

/* A burst is better left in the runtime's buffer than dropped on the way to the disk, where it would take other
 * processes' events with it. But an application cannot exit while it is not read, so a stuck disk is not waited for. */
static int64_t pace(struct attachment *self, int64_t now)
{
    struct link *link = self->current.link;
    if (!process_log_is_congested(self->process->log)) {
        self->congested_since = 0;
        return TIME_NEVER;
    }
    if (!self->congested_since)
        self->congested_since = now;
    if (!link || !link->is_in_burst || self->is_stopping || now - self->congested_since > LONGEST_PAUSE)
        return TIME_NEVER;
    link_pause(link);
    return now + PAUSE_STEP;
}

static int64_t timeout_of(const struct attachment *self, const struct link *link)
{
    return link && link->has_started && link->stop_asked_at ? link->stop_asked_at + self->timeout + 1 : TIME_NEVER;
}

int64_t attachment_advance(struct attachment *self)
{
    int64_t now = clock_now();
    advance_helper(self, &self->side, now);
    advance_helper(self, &self->anchor, now);
    advance_helper(self, &self->spare_anchor, now);
    advance_current(self, now);
    advance_successor(self, now);
    bool can_start = self->current.link && self->current.link->has_started && !self->is_stopping;
    int64_t next = can_start ? start_what_is_due(self, now) : TIME_NEVER;
    int64_t resume_at = pace(self, now);
    return LESSER(LESSER(next, resume_at),
                  LESSER(timeout_of(self, self->current.link), timeout_of(self, self->side.link)));
}

bool attachment_ask_barrier(struct attachment *self, int64_t time)
{
    bool was_satisfied = self->current.intake.proven >= self->barrier_wanted;
    if (was_satisfied)
        self->barrier_asked_at = clock_now();
    self->barrier_wanted = GREATER(self->barrier_wanted, time);
    return was_satisfied && self->current.intake.proven < time;
}

void attachment_ask_flush(struct attachment *self)
{
    int64_t now = clock_now();
    self->flush_asked_at = now;
    self->side_allowed_at = LESSER(self->side_allowed_at, now - SIDE_PERIOD);
    self->loss_check_allowed_at = 0;
    attachment_ask_barrier(self, now);
    if (self->current.intake.has_rundown)
        self->rundown_due = now;
}

void attachment_ask_renewal(struct attachment *self)
{
    self->renewal_due = 0;
}

static void for_each_link(struct attachment *self, void (*act)(struct link *link))
{
    struct link *links[] = {self->current.link, self->successor.link, self->side.link, self->anchor.link,
                            self->spare_anchor.link};
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (links[i])
            act(links[i]);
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

static bool is_unanswered(const struct attachment *self, const struct link *link, int64_t now)
{
    return link && link->state == LINK_REQUESTED && now - link->requested_at > self->timeout;
}

struct attachment_state attachment_state(const struct attachment *self)
{
    int64_t now = clock_now();
    const struct link *link = self->current.link;
    struct attachment_state state = {
        .is_recording = link && link->has_started,
        .is_over = !link && !(self->is_stopping && (self->side.link || self->anchor.link || self->spare_anchor.link)),
        .is_silent = is_unanswered(self, link, now) || is_unanswered(self, self->successor.link, now) ||
                     is_unanswered(self, self->side.link, now) || is_unanswered(self, self->anchor.link, now) ||
                     is_unanswered(self, self->spare_anchor.link, now),
        .trouble = self->trouble.cause ? self->trouble.message : NULL,
    };
    state.is_flushing = state.is_recording && self->flush_asked_at;
    state.is_changing = link && !state.is_silent &&
                        (!link->has_started || self->successor.link || self->renewal_due == 0 ||
                         (self->anchor.link && !self->anchor.link->has_started));
    return state;
}

/* Silence counts only when it is the stream's, and not the agent's being slow to read. */
static int64_t likely_by_silence(struct attachment *self, int64_t now)
{
    const struct link *link = self->current.link;
    if (now - link->heard_at > USUAL_DELAY && now - self->quiet_at > SOCKET_CHECK_PERIOD && !link_has_unread(link))
        self->quiet_at = now;
    return self->quiet_at - USUAL_DELAY;
}

void attachment_lower_progress(struct attachment *self, struct progress *progress)
{
    if (!self->current.link || !self->current.link->has_started)
        return;
    int64_t now = clock_now();
    const struct intake *intake = &self->current.intake;
    int64_t proven = intake->proven;
    int64_t likely = GREATER(GREATER(proven, intake->whole_until), likely_by_silence(self, now));
    if (self->successor.link && self->successor.link->has_started) {
        proven = LESSER(proven, self->successor.link->requested_at);
        likely = LESSER(likely, self->successor.link->requested_at);
    }
    /* A stream that chatters without getting anywhere must not stop the others' events. */
    likely = GREATER(likely, now - self->process->host->plan.settings->triggers.max_wait);
    progress_add_proof(progress, self->process->info.pid, proven);
    progress->likely = LESSER(progress->likely, likely);
}
