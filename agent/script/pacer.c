#include "script/pacer.h"
#include "base/array.h"
#include "base/timestamp.h"

#define SHORTEST_PAUSE (10 * MILLISECOND)
#define LONGEST_PAUSE_WHILE_TRAILING (300 * MILLISECOND)
#define POLLS_WHILE_TRAILING 3
#define WAIT_ABANDONED_AFTER (2 * SECOND) /* With no further request, as when its deadline was cancelled. */

struct pacer pacer_make(const struct script_host *host, unsigned sessions)
{
    return (struct pacer){host, sessions, TIME_NEVER, .barrier.time = INT64_MIN};
}

/* Returns how far deadlines may pass without it. A wait counts from the request, and once it has run out,
 * later deadlines do not each wait afresh for the same stream. */
static int64_t seek_proof(struct pacer *pacer, const struct wire_state *state, int64_t proven, int64_t now)
{
    const struct script_host *host = pacer->host;
    int64_t wanted = state->is_blocked ? state->deadline : pacer->end;
    if (wanted > now || wanted <= proven || host->is_replay)
        return INT64_MIN;
    if (proven >= pacer->barrier.time || now - pacer->barrier.asked_at > WAIT_ABANDONED_AFTER) {
        pacer->barrier.time = wanted;
        pacer->barrier.since = now;
    }
    pacer->barrier.asked_at = now;
    host->barrier(host->context, pacer->sessions, wanted);
    int64_t max_wait = host->settings->triggers.max_wait;
    return now - pacer->barrier.since >= max_wait ? now - max_wait : INT64_MIN;
}

static struct wire_progress measure_progress(struct pacer *pacer, const struct worker_position *at, int64_t now)
{
    const struct script_host *host = pacer->host;
    struct progress streams = host->progress(host->context, pacer->sessions);
    int64_t forced = seek_proof(pacer, &at->state, proof_for(EVENT_NO_ID, streams.proven, &streams.apart), now);
    if (!host->is_replay)
        streams.likely = GREATER(streams.likely, now - host->settings->triggers.max_wait);
    pacer->likely = streams.likely;
    int64_t end = pacer->end;
    return (struct wire_progress){
        at->progress.serial, LESSER(streams.likely, end), LESSER(streams.proven, end), LESSER(forced, end),
        streams.apart,       at->progress.sent_at};
}

/* How far the deadlines of one process may pass, or with EVENT_NO_ID any. */
static int64_t passable(const struct wire_progress *progress, uint32_t pid)
{
    return GREATER(proof_for(pid, progress->proven, &progress->apart), progress->forced);
}

static bool reaches_end(const struct pacer *pacer, const struct wire_progress *progress)
{
    return pacer->end != TIME_NEVER && passable(progress, EVENT_NO_ID) >= pacer->end;
}

static bool is_worth_sending(const struct pacer *pacer, const struct worker_position *at,
                             const struct wire_progress *progress)
{
    if (at->earliest_untold <= progress->likely)
        return true;
    if (memcmp(progress, &at->progress, sizeof *progress) == 0)
        return false;
    if (pacer->host->is_replay || reaches_end(pacer, progress))
        return true;
    if (at->state.is_blocked)
        return passable(progress, at->state.deadline_pid) >= at->state.deadline ||
               at->state.first_held <= at->state.deadline;
    return LESSER(at->state.deadline, at->state.first_held) <= progress->likely;
}

static int64_t next_work(const struct worker_position *at)
{
    return LESSER(at->earliest_untold, LESSER(at->state.deadline, at->state.first_held));
}

bool pacer_advance(struct pacer *pacer, struct worker *worker, int64_t now, bool may_send)
{
    const struct worker_position *at = worker_position(worker);
    if (next_work(at) == TIME_NEVER && pacer->end == TIME_NEVER)
        return false;
    struct wire_progress progress = measure_progress(pacer, at, now);
    if (!may_send || !is_worth_sending(pacer, at, &progress))
        return false;
    worker_send_progress(worker, progress);
    return true;
}

bool pacer_has_reached_end(const struct pacer *pacer, const struct worker *worker)
{
    const struct worker_position *at = worker_position(worker);
    return reaches_end(pacer, &at->progress) && worker_is_idle(worker) && at->earliest_untold > pacer->end;
}

int64_t pacer_pause(const struct pacer *pacer, const struct worker *worker, int64_t now)
{
    int64_t next = next_work(worker_position(worker));
    if (pacer->host->is_replay || next == TIME_NEVER || next > pacer->end)
        return TIME_NEVER;
    if (next > now)
        return LESSER(next - now, HOUR);
    if (worker_position(worker)->state.is_blocked || pacer->likely > now)
        return SHORTEST_PAUSE;
    /* The streams trail the clock, and will take about this long to get there. With an event due at every moment,
     * looking more often than a few times within that lag would only wake the worker more. */
    int64_t lag = now - GREATER(pacer->likely, now - LONGEST_PAUSE_WHILE_TRAILING);
    int64_t until_due = next > now - lag ? next - (now - lag) : 0;
    return GREATER(SHORTEST_PAUSE, GREATER(until_due, lag / POLLS_WHILE_TRAILING));
}
