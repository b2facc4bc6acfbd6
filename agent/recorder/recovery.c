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

bool incidents_recover(struct incidents *incidents, struct error *err)
{
    const struct session_type *types[MAX_SESSIONS];
    size_t count = 0;
    if (!find_leftovers(&incidents->recorder->host.plan, types, &count, err))
        return false;
    if (!count)
        return true;
    struct firing firing = {
        .time = clock_now(),
        .rule = "recovered",
        .reason = "the agent ended without stopping: it was killed, it crashed, or the machine went down",
    };
    log_warning("the last agent here did not stop cleanly; saving the history that it left");
    struct incident *incident = incident_create(incidents, SNAPSHOT_RECOVERED, &firing);
    if (!incident)
        return error_no_memory(err);
    incident->folder = store_begin(incidents->store, 0, &incident->error);
    if (incident->folder)
        save_leftovers(incident, types, count);
    if (incident->error.cause == CAUSE_TOO_NEW) {
        *err = incident->error;
        incident_free(incident);
        return false;
    }
    incident_conclude(incident);
    return true;
}
