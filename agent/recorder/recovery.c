/* Turns what a dead agent left into a `recovered` snapshot. */
#include "base/array.h"
#include "base/log.h"
#include "os/clock.h"
#include "recorder/incident.h"
#include "recorder/rule_set.h"

static bool find_leftovers(const struct session_plan *plan, const struct session_type **found, size_t *count,
                           struct error *err)
{
    for (const struct session_type *const *each = platform_sessions; *each && *count < MAX_SESSIONS; each++) {
        bool is_there = false;
        if (!(*each)->has_leftovers(*each, plan, &is_there, err))
            return false;
        if (is_there)
            found[(*count)++] = *each;
    }
    return true;
}

/* The logs of one session are worth keeping when another's are beyond repair. */
static void recover_session(struct incident *incident, const struct session_type *type)
{
    struct capture capture = {.folder = incident->folder};
    struct error err = {0};
    bool ok = type->recover(type, &incident->incidents->recorder->host.plan, &capture, &err);
    incident_take_capture(incident, &capture);
    if (!ok && err.cause == CAUSE_DAMAGED)
        string_list_addf(&incident->warnings, "The %s session could not be recovered: %s.", type->name, err.message);
    else if (!ok)
        incident->error = err;
}

static void save_leftovers(struct incident *incident, const struct session_type *const *types, size_t count)
{
    struct recorder *recorder = incident->incidents->recorder;
    for (size_t i = 0; i < count && !incident->error.cause; i++)
        recover_session(incident, types[i]);
    for (int kind = 0; kind < SESSION_KIND_COUNT; kind++)
        incident->end = GREATER(incident->end, incident->coverage[kind].last);
    if (!incident->end)
        incident->end = incident->firings[0].time;
    incident->firings[0].time = incident->end;
    incident->firings[0].earliest = incident->end;
    snapshot_extras_set_settings(&incident->extras, recorder->settings);
    rule_set_add_to_extras(recorder->rules, &incident->extras);
    incident_commit(incident);
}

/* The incident has its folder, or else its error. NULL when out of memory. */
static struct incident *try_saving(struct incidents *incidents, const struct session_type *const *types, size_t count)
{
    struct firing firing = {
        .time = clock_now(),
        .rule = "recovered",
        .reason = "the agent ended without stopping: it was killed, it crashed, or the machine went down",
    };
    struct incident *incident = incident_create(incidents, SNAPSHOT_RECOVERED, &firing);
    if (incident && (incident->folder = store_begin(incidents->store, 0, &incident->error)))
        save_leftovers(incident, types, count);
    return incident;
}

/* A session that is not opened this time would otherwise be recovered again at every start. */
static void discard_leftovers(const struct session_plan *plan, const struct session_type *const *types, size_t count)
{
    struct error err;
    for (size_t i = 0; i < count; i++)
        if (types[i]->discard && !types[i]->discard(types[i], plan, &err))
            log_warning("%s", err.message);
}

bool incidents_recover(struct incidents *incidents, struct error *err)
{
    const struct session_plan *plan = &incidents->recorder->host.plan;
    const struct session_type *types[MAX_SESSIONS];
    size_t count = 0;
    if (!find_leftovers(plan, types, &count, err))
        return false;
    if (!count)
        return true;
    log_warning("the last agent here did not stop cleanly; saving the history that it left");
    struct incident *incident = try_saving(incidents, types, count);
    /* The new sessions will replace that history, so a fault that may pass deserves a second try. */
    if (incident && incident->error.cause == CAUSE_FAILED) {
        log_warning("%s; trying once more", incident->error.message);
        incident_free(incident);
        incident = try_saving(incidents, types, count);
    }
    if (!incident)
        return error_no_memory(err);
    if (incident->error.cause == CAUSE_TOO_NEW) {
        *err = incident->error;
        incident_free(incident);
        return false;
    }
    if (incident->folder)
        discard_leftovers(plan, types, count);
    incident_conclude(incident);
    return true;
}
