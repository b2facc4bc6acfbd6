/* Telling a worker how far event time has come, asking the sessions for proof of it, and noticing a worker that has
 * stopped answering. An idle script sets no timer. */
#include "base/array.h"
#include "os/clock.h"
#include "recorder/script_state.h"

#define POLL_PERIOD (10 * MILLISECOND)
#define WATCH_PERIOD (100 * MILLISECOND)
#define FLUSH_SIZE ((size_t)64 << 10)
#define WAIT_ABANDONED_AFTER (2 * SECOND) /* With no further request, as when its deadline was cancelled. */
#define QUESTION_PATIENCE (5 * SECOND)
/* The worker's own watchdog comes first and knows the line; this leaves it room even on a busy machine. */
#define SILENT_TIMEOUTS 3
#define SILENCE_MARGIN (7 * SECOND)

static void on_timer(uv_timer_t *timer)
{
    script_poll(timer->data);
}

static void wake_within(struct script *script, int64_t delay)
{
    uint64_t milliseconds = (uint64_t)(delay / MILLISECOND) + (delay % MILLISECOND != 0);
    bool is_soon_enough =
        uv_is_active((uv_handle_t *)&script->timer) && uv_timer_get_due_in(&script->timer) <= milliseconds;
    if (!script->is_closed && !is_soon_enough)
        uv_timer_start(&script->timer, on_timer, milliseconds, 0);
}

void script_wake_soon(struct script *script)
{
    wake_within(script, script->run.is_loaded ? POLL_PERIOD : MILLISECOND);
}

bool script_is_idle(const struct script *script)
{
    return !script->run.link || script->run.state.serial == script->run.progress.serial;
}

/* Returns how far deadlines may pass without it. A wait counts from the request, and once it has run out,
 * later deadlines do not each wait afresh for the same stream. */
static int64_t seek_proof(struct script *script, int64_t proven, int64_t now)
{
    const struct script_host *host = script->host;
    const struct wire_state *state = &script->run.state;
    int64_t wanted = state->is_blocked ? state->deadline : script->finish.done ? script->finish.time : TIME_NEVER;
    if (wanted > now || wanted <= proven || host->is_replay)
        return INT64_MIN;
    if (proven >= script->barrier.time || now - script->barrier.asked_at > WAIT_ABANDONED_AFTER) {
        script->barrier.time = wanted;
        script->barrier.since = now;
    }
    script->barrier.asked_at = now;
    host->barrier(host->context, script->sessions, wanted);
    int64_t max_wait = host->settings->triggers.max_wait;
    return now - script->barrier.since >= max_wait ? now - max_wait : INT64_MIN;
}

static struct wire_progress measure_progress(struct script *script, int64_t now)
{
    const struct script_host *host = script->host;
    struct progress streams = host->progress(host->context, script->sessions);
    int64_t forced = seek_proof(script, proof_for(EVENT_NO_ID, streams.proven, &streams.apart), now);
    if (!host->is_replay)
        streams.likely = GREATER(streams.likely, now - host->settings->triggers.max_wait);
    script->likely = streams.likely;
    int64_t end = script->finish.time;
    return (struct wire_progress){script->run.progress.serial, LESSER(streams.likely, end), LESSER(streams.proven, end),
                                  LESSER(forced, end), streams.apart};
}

/* How far the deadlines of one process may pass, or with EVENT_NO_ID any. */
static int64_t passable(const struct wire_progress *progress, uint32_t pid)
{
    return GREATER(proof_for(pid, progress->proven, &progress->apart), progress->forced);
}

static bool reaches_finish(const struct script *script, const struct wire_progress *progress)
{
    return script->finish.done && passable(progress, EVENT_NO_ID) >= script->finish.time;
}

static bool is_worth_sending(const struct script *script, const struct wire_progress *progress)
{
    const struct script_run *run = &script->run;
    if (run->earliest_untold <= progress->likely)
        return true;
    if (memcmp(progress, &run->progress, sizeof *progress) == 0)
        return false;
    if (script->host->is_replay || reaches_finish(script, progress))
        return true;
    if (run->state.is_blocked)
        return passable(progress, run->state.deadline_pid) >= run->state.deadline ||
               run->state.first_held <= run->state.deadline;
    return LESSER(run->state.deadline, run->state.first_held) <= progress->likely;
}

static void send_progress(struct script *script, struct wire_progress progress)
{
    progress.serial++;
    size_t start = wire_begin(&script->outgoing, WIRE_PROGRESS);
    buffer_append(&script->outgoing, &progress, sizeof progress);
    script_end_message(script, start);
    script->run.progress = progress;
    script->run.earliest_untold = TIME_NEVER;
}

static void advance_worker(struct script *script, int64_t now, bool may_send)
{
    const struct script_run *run = &script->run;
    bool is_urgent = !run->is_loaded || script->outgoing.size >= FLUSH_SIZE;
    bool has_work = LESSER(run->earliest_untold, LESSER(run->state.deadline, run->state.first_held)) != TIME_NEVER;
    if (script->has_begun && (has_work || script->finish.done)) {
        struct wire_progress progress = measure_progress(script, now);
        if (may_send && run->link && is_worth_sending(script, &progress)) {
            send_progress(script, progress);
            is_urgent = true;
        }
    }
    if (is_urgent)
        script_link_flush(script);
}

static bool owes_answer(const struct script *script)
{
    return script->run.link && (!script->run.is_loaded || !script_is_idle(script));
}

/* A pause of the agent itself, as in a suspended machine, does not count against the worker. */
static void watch_worker(struct script *script, int64_t now)
{
    int64_t elapsed = LESSER(now - script->polled_at, 2 * WATCH_PERIOD);
    int64_t patience = SILENT_TIMEOUTS * script->host->settings->triggers.timeout + SILENCE_MARGIN;
    script->polled_at = now;
    script->run.silence = owes_answer(script) ? script->run.silence + elapsed : 0;
    if (script->run.silence > patience)
        script_fail(script, 0, "the worker did not answer for %s, and was killed", duration_text(patience).text);
    while (script->questions && now - script->questions->asked_at > QUESTION_PATIENCE) {
        script->run.unwanted_answers++;
        script_answer_question(script, NULL);
    }
}

static void finish_if_done(struct script *script, int64_t now)
{
    const struct script_run *run = &script->run;
    bool has_run_all =
        reaches_finish(script, &run->progress) && script_is_idle(script) && run->earliest_untold > script->finish.time;
    if (script->finish.done && run->link && !has_run_all && now >= script->finish.give_up_at)
        script_give_up(script);
    if (script->finish.done && (has_run_all || !run->link)) {
        void (*done)(void *) = script->finish.done;
        script->finish.done = NULL;
        done(script->finish.context);
    }
}

static void plan_next_poll(struct script *script, int64_t now)
{
    const struct script_run *run = &script->run;
    int64_t next = script->restart_at;
    if (run->link && !script->host->is_replay)
        next = LESSER(run->earliest_untold, LESSER(run->state.deadline, run->state.first_held));
    if (next > script->finish.time)
        next = TIME_NEVER;

    if (script->finish.done || next <= script->likely)
        wake_within(script, POLL_PERIOD);
    else if (next <= now) /* The streams trail the clock, and will take about this long to get there. */
        wake_within(script, GREATER(POLL_PERIOD, LESSER(next - script->likely, WATCH_PERIOD)));
    else if (next != TIME_NEVER)
        wake_within(script, LESSER(next - now, HOUR));
    if (owes_answer(script) || script->questions || script_has_drops(script))
        wake_within(script, WATCH_PERIOD);
}

static void pace(struct script *script, bool may_send)
{
    int64_t now = clock_now();
    if (!script->is_closed)
        watch_worker(script, now);
    if (!script->is_closed && now >= script->restart_at && script->finish.time == TIME_NEVER)
        script_restart(script);
    if (!script->is_closed && script->run.link)
        advance_worker(script, now, may_send);
    if (!script->is_closed)
        script_report_drops(script);
    if (!script->is_closed)
        finish_if_done(script, now);
    if (!script->is_closed)
        plan_next_poll(script, now);
}

void script_poll(struct script *script)
{
    pace(script, true);
}

void script_tend(struct script *script)
{
    pace(script, false);
}

void script_finish(struct script *script, int64_t time, void (*done)(void *context), void *context)
{
    const struct settings *settings = script->host->settings;
    int64_t patience = settings->triggers.max_wait + settings->triggers.timeout;
    script->finish.time = time;
    script->finish.give_up_at = script->host->is_replay ? TIME_NEVER : time_add(clock_now(), patience);
    script->finish.done = done;
    script->finish.context = context;
    wake_within(script, 0);
}
