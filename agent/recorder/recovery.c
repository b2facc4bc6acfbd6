/* Turns what a dead agent left into a `recovered` snapshot. History that cannot be saved at the start is set aside,
 * and tried again while the agent runs. */
#include "base/array.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "recorder/incident.h"
#include "recorder/rule_set.h"

/* Looking for room is cheap. A try that fails may have written a whole snapshot. */
#define SHORTEST_PAUSE SECOND
#define LONGEST_PAUSE_FOR_ROOM (30 * SECOND)
#define LONGEST_PAUSE_AFTER_FAILURE HOUR

static bool find_history(const struct recorder *recorder, unsigned aside, struct crash_history *out, struct error *err)
{
    *out = (struct crash_history){.plan = recorder->host.plan};
    out->plan.aside = aside;
    for (const struct session_type *const *each = platform_sessions; *each && out->count < MAX_SESSIONS; each++) {
        bool is_there = false;
        if ((!aside || (*each)->set_aside) && !(*each)->has_leftovers(*each, &out->plan, &is_there, err))
            return false;
        if (is_there)
            out->types[out->count++] = *each;
    }
    for (size_t i = 0; aside && i < out->count; i++)
        out->bytes += out->types[i]->leftovers_size(out->types[i], &out->plan);
    return true;
}

/* A session that is not opened this time would otherwise be recovered again at every start. */
static void discard(const struct crash_history *history)
{
    struct error err;
    for (const struct session_type *const *type = history->types; type < history->types + history->count; type++)
        if ((*type)->discard && !(*type)->discard(*type, &history->plan, &err))
            log_warning("%s", err.message);
}

/* The logs of one session are worth keeping when another's are beyond repair. */
static void recover_session(struct incident *incident, const struct session_type *type)
{
    struct capture capture = {.folder = incident->folder};
    struct error err = {0};
    bool ok = type->recover(type, &incident->history->plan, &capture, &err);
    incident_take_capture(incident, &capture);
    if (!ok && err.cause == CAUSE_DAMAGED)
        string_list_addf(&incident->warnings, "The %s session could not be recovered: %s.", type->name, err.message);
    else if (!ok)
        incident->error = err;
}

/* It blocks, and changes only the incident, which ends up with its folder or else its error. */
static void save(struct incident *incident)
{
    const struct crash_history *history = incident->history;
    struct store *store = incident->incidents->store;
    if ((history->bytes && !store_has_room_for_recovery(store, history->bytes, &incident->error)) ||
        !(incident->folder = store_begin(store, history->bytes, &incident->error)))
        return;
    for (size_t i = 0; i < history->count && !incident->error.cause; i++)
        recover_session(incident, history->types[i]);
    for (int kind = 0; kind < SESSION_KIND_COUNT; kind++)
        incident->end = GREATER(incident->end, incident->coverage[kind].last);
    if (!incident->end)
        incident->end = incident->firings[0].time;
    incident->firings[0].time = incident->end;
    incident->firings[0].earliest = incident->end;
    incident_commit(incident);
    if (incident->folder)
        discard(history);
}

/* NULL when out of memory. */
static struct incident *create_incident(struct incidents *incidents, struct crash_history *history)
{
    struct firing firing = {
        .time = clock_now(),
        .rule = "recovered",
        .reason = "the agent ended without stopping: it was killed, it crashed, or the machine went down",
    };
    struct incident *incident = incident_create(incidents, SNAPSHOT_RECOVERED, &firing);
    if (!incident)
        return NULL;
    incident->history = history;
    snapshot_extras_set_settings(&incident->extras, incidents->recorder->settings);
    rule_set_add_to_extras(incidents->recorder->rules, &incident->extras);
    return incident;
}

static void postpone(struct crash_history *history, const struct error *obstacle, bool has_written)
{
    history->obstacle = *obstacle;
    int64_t longest = has_written ? LONGEST_PAUSE_AFTER_FAILURE : LONGEST_PAUSE_FOR_ROOM;
    history->pause = GREATER(SHORTEST_PAUSE, LESSER(2 * history->pause, longest));
    history->due = clock_now() + history->pause;
}

static void conclude_retry(struct incident *incident)
{
    if (incident->folder) {
        incident->history->count = 0;
        incident_conclude(incident);
    } else {
        postpone(incident->history, &incident->error, incident->end != 0);
        incident_finish(incident);
    }
}

static void retry_off_loop(uv_work_t *work)
{
    save(CONTAINER_OF(work, struct incident, work));
}

static void on_retried(uv_work_t *work, int status)
{
    (void)status;
    struct incident *incident = CONTAINER_OF(work, struct incident, work);
    struct incidents *incidents = incident->incidents;
    conclude_retry(incident);
    incidents_advance(incidents);
}

int64_t recovery_retry(struct incidents *incidents)
{
    struct crash_history *next = NULL;
    for (struct crash_history *each = incidents->waiting; each < incidents->waiting + SESSION_MAX_ASIDE; each++)
        if (each->count && (!next || each->due < next->due))
            next = each;
    if (!next || incidents->recorder->is_stopping)
        return TIME_NEVER;
    if (next->due > clock_now())
        return next->due;
    struct incident *incident = create_incident(incidents, next);
    if (!incident)
        return clock_now() + SHORTEST_PAUSE;
    incident->step = INCIDENT_COMMITTING;
    incident->next = incidents->first;
    incidents->first = incident;
    uv_queue_work(&incidents->recorder->loop, &incident->work, retry_off_loop, on_retried);
    return TIME_NEVER;
}

void recovery_report(const struct incidents *incidents, struct string_list *problems)
{
    for (const struct crash_history *each = incidents->waiting; each < incidents->waiting + SESSION_MAX_ASIDE; each++)
        if (each->count)
            string_list_addf(problems, "The history before a crash (%s) is kept, and waits to be saved: %s.",
                             size_text(each->bytes).text, each->obstacle.message);
}

static bool retry_at_start(struct incidents *incidents, unsigned aside, struct error *err)
{
    struct crash_history *history = &incidents->waiting[aside - 1];
    if (!find_history(incidents->recorder, aside, history, err))
        return false;
    if (!history->count)
        return true;
    struct incident *incident = create_incident(incidents, history);
    if (!incident)
        return error_no_memory(err);
    save(incident);
    conclude_retry(incident);
    return true;
}

/* As among recovered snapshots, the first of a crash loop stays, and the latest replaces the one before it. */
static bool set_aside(struct incidents *incidents, const struct crash_history *history, const struct error *obstacle,
                      struct error *err)
{
    unsigned aside = incidents->waiting[0].count || incidents->waiting[1].count ? SESSION_MAX_ASIDE : 1;
    struct crash_history *waiting = &incidents->waiting[aside - 1];
    if (waiting->count)
        log_warning("the history of the crash before, which was waiting to be saved too, gives way to this one's");
    discard(waiting);
    for (const struct session_type *const *type = history->types; type < history->types + history->count; type++) {
        struct error failure = {CAUSE_FAILED, "it cannot be kept beside a new session"};
        if (!(*type)->set_aside || !(*type)->set_aside(*type, &history->plan, aside, &failure))
            log_error("the %s session's history before the crash is lost: %s", (*type)->name, failure.message);
    }
    if (!find_history(incidents->recorder, aside, waiting, err))
        return false;
    postpone(waiting, obstacle, false);
    if (waiting->count)
        log_warning("the history before the crash is kept, and will be saved as soon as that is possible");
    return true;
}

static bool save_latest(struct incidents *incidents, struct crash_history *history, struct error *err)
{
    log_warning("the last agent here did not stop cleanly; saving the history that it left");
    struct incident *incident = create_incident(incidents, history);
    if (incident)
        save(incident);
    /* Not every history can be set aside, so a fault that may pass deserves a second try now. */
    if (incident && incident->error.cause == CAUSE_FAILED) {
        log_warning("%s; trying once more", incident->error.message);
        incident_free(incident);
        if ((incident = create_incident(incidents, history)))
            save(incident);
    }
    if (!incident)
        return error_no_memory(err);
    struct error obstacle = incident->error;
    if (obstacle.cause == CAUSE_TOO_NEW) {
        *err = obstacle;
        incident_free(incident);
        return false;
    }
    bool is_saved = incident->folder != NULL;
    incident_conclude(incident);
    return is_saved || set_aside(incidents, history, &obstacle, err);
}

bool incidents_recover(struct incidents *incidents, struct error *err)
{
    for (unsigned aside = 1; aside <= SESSION_MAX_ASIDE; aside++)
        if (!retry_at_start(incidents, aside, err))
            return false;
    struct crash_history latest;
    if (!find_history(incidents->recorder, 0, &latest, err) || (latest.count && !save_latest(incidents, &latest, err)))
        return false;
    incidents_advance_soon(incidents);
    return true;
}
