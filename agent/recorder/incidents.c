/* Decides what becomes of each request for a snapshot, and keeps the rules' limits on disk. */
#include "base/array.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "recorder/incident.h"
#include <stdlib.h>

#define LIMITS_NAME "limits.json"
/* A failed snapshot gives its rules' allowance back, so without a pause a busy rule would retry at every event.
 * One that max_total refuses has been written in full by then, so the pause grows with what was written. */
#define SHORTEST_PAUSE SECOND
#define PAUSE_FOR_A_MEGABYTE SECOND
#define LONGEST_PAUSE (5 * MINUTE)

static void save_limits(struct incidents *incidents);

static void write_limits(uv_work_t *work)
{
    struct incidents *incidents = CONTAINER_OF(work, struct incidents, limits_work);
    incidents->limits_draft_error.cause = CAUSE_NONE;
    if (incidents->limits_bytes.failed)
        error_no_memory(&incidents->limits_draft_error);
    else
        file_replace_whole(incidents->limits_path, incidents->limits_bytes.data, incidents->limits_bytes.size,
                           &incidents->limits_draft_error);
}

static void on_limits_written(uv_work_t *work, int status)
{
    (void)status;
    struct incidents *incidents = CONTAINER_OF(work, struct incidents, limits_work);
    if (incidents->limits_draft_error.cause && !incidents->limits_error.cause)
        log_error("saving the rules' limits: %s", incidents->limits_draft_error.message);
    incidents->limits_error = incidents->limits_draft_error;
    /* Even after a failure: an incident matters more than its limit. */
    incidents->limits_saved_version = incidents->limits_saving_version;
    incidents->limits_saving_version = 0;
    if (incidents->limits_saved_version < incidents->limits_version)
        save_limits(incidents);
    incidents_advance(incidents);
}

static void save_limits(struct incidents *incidents)
{
    if (incidents->limits_saving_version)
        return;
    incidents->limits_saving_version = incidents->limits_version;
    buffer_clear(&incidents->limits_bytes);
    rule_limits_encode(incidents->limits, &incidents->limits_bytes);
    uv_queue_work(&incidents->recorder->loop, &incidents->limits_work, write_limits, on_limits_written);
}

static void note_limits_changed(struct incidents *incidents, const struct firing *firing)
{
    if (firing->options.worst || firing->options.cooldown || firing->options.max.count) {
        incidents->limits_version++;
        save_limits(incidents);
    }
}

void incidents_refund(struct incidents *incidents, const struct incident *incident)
{
    int64_t megabytes = incident->end ? (int64_t)(incident->bytes / MEGABYTE) : 0;
    int64_t pause = GREATER(SHORTEST_PAUSE, LESSER(megabytes * PAUSE_FOR_A_MEGABYTE, LONGEST_PAUSE));
    for (size_t i = incident->firing_count; i-- > 0;) {
        json_object_set_new(incidents->paused, incident->firings[i].rule, json_integer(clock_now() + pause));
        rule_limits_refund(incidents->limits, &incident->firings[i]);
        note_limits_changed(incidents, &incident->firings[i]);
    }
}

/* Each kind joins only its own, so at most one of each waits, full ones aside, while another is being saved. */
static struct incident *find_joinable(const struct incidents *incidents, enum snapshot_kind kind, int64_t time)
{
    for (struct incident *each = incidents->first; each; each = each->next)
        if (each->kind == kind && !each->is_full &&
            (each->step < INCIDENT_SAVING || (each->step == INCIDENT_SAVING && time <= each->end)))
            return each;
    return NULL;
}

static struct incident *join_or_begin(struct incidents *incidents, enum snapshot_kind kind, const struct firing *firing)
{
    struct incident *incident = find_joinable(incidents, kind, firing->time);
    if (incident && incident_end_if_full(incident))
        incident = NULL;
    if (incident)
        return incident_add_firing(incident, firing) ? incident : NULL;
    incident = incident_create(incidents, kind, firing);
    if (incident)
        incident_begin(incident);
    return incident;
}

const char *incidents_fire(struct incidents *incidents, const struct firing *firing)
{
    if (incidents->recorder->is_closing) /* A start has failed after the rules began. */
        return "stopping";
    if (clock_now() < json_count_of(incidents->paused, firing->rule))
        return "disk";
    enum limit_verdict verdict = rule_limits_admit(incidents->limits, firing);
    if (verdict != LIMIT_ALLOWED)
        return verdict == LIMIT_COOLDOWN ? "cooldown" : "max";
    const char *doubt = firing->uncertain ? " (uncertain)" : "";
    if (incidents->recorder->options->dry_run) {
        log_info("%s fired%s: %s (a dry run saves nothing)", firing->rule, doubt, firing->reason);
        return NULL;
    }
    log_info("%s fired%s: %s", firing->rule, doubt, firing->reason);
    struct incident *incident = join_or_begin(incidents, SNAPSHOT_TRIGGER, firing);
    if (!incident) {
        rule_limits_refund(incidents->limits, firing);
        log_error("the snapshot for %s was not saved: out of memory", firing->rule);
        return "memory";
    }
    note_limits_changed(incidents, firing);
    incident->limits_version = incidents->limits_version;
    return NULL;
}

bool incidents_request(struct incidents *incidents, enum snapshot_kind kind, const struct firing *firing,
                       struct snapshot_waiter waiter, struct error *err)
{
    if (incidents->recorder->options->dry_run)
        return error_set(err, CAUSE_FAILED, "this agent was started with --dry-run, so it saves nothing");
    struct incident *incident = join_or_begin(incidents, kind, firing);
    if (!incident || !ARRAY_RESERVE(incident->waiters, incident->waiter_capacity, incident->waiter_count + 1))
        return error_no_memory(err);
    incident->waiters[incident->waiter_count++] = waiter;
    return true;
}

void incidents_hurry(struct incidents *incidents, int64_t cutoff)
{
    incidents->cutoff = LESSER(incidents->cutoff, cutoff);
    incidents_advance(incidents);
}

bool incidents_are_idle(const struct incidents *incidents)
{
    return !incidents->first && !incidents->limits_saving_version;
}

uint64_t incidents_failures(const struct incidents *incidents)
{
    return incidents->failed;
}

static void report_disk(struct incidents *incidents, struct string_list *problems, struct string_list *notes)
{
    const struct settings *settings = incidents->recorder->settings;
    uint64_t free_bytes = UINT64_MAX;
    folder_free_space(settings->agent.dir, &free_bytes, NULL);
    if (free_bytes < settings->snapshots.min_free)
        string_list_addf(problems,
                         "Only %s is free at %s, which is below snapshots.min_free (%s), so no snapshot can be saved. "
                         "Free some space.",
                         size_text(free_bytes).text, settings->agent.dir, size_text(settings->snapshots.min_free).text);
    if (incidents->failure.cause) {
        bool has_room_again = incidents->failure.cause == CAUSE_NO_SPACE && free_bytes > incidents->failed_free_bytes &&
                              free_bytes > settings->snapshots.min_free + incidents->failed_bytes;
        string_list_addf(has_room_again ? notes : problems, "%s ago, %s.",
                         duration_text(clock_now() - incidents->failed_at).text, incidents->failure.message);
    }
    if (incidents->limits_error.cause) {
        string_list_addf(problems, "The rules' limits would not survive a restart: %s.",
                         incidents->limits_error.message);
        save_limits(incidents);
    }
}

json_t *incidents_status(struct incidents *incidents, struct string_list *problems, struct string_list *notes)
{
    json_int_t pending = 0;
    for (const struct incident *each = incidents->first; each; each = each->next)
        pending += each->step != INCIDENT_HOOKS && !each->history;
    if (incidents->recorder->options->dry_run)
        string_list_add(notes, "This is a dry run: firings are logged, and nothing is saved.");
    else
        report_disk(incidents, problems, notes);
    recovery_report(incidents, problems);
    return json_pack("{sI sI sI so?}", "saved", (json_int_t)incidents->saved, "failed", (json_int_t)incidents->failed,
                     "pending", pending, "latest", incidents->latest ? json_repaired_string(incidents->latest) : NULL);
}

static bool load_limits(struct incidents *incidents, struct error *err)
{
    if (incidents->recorder->options->dry_run || rule_limits_load(incidents->limits, incidents->limits_path, err))
        return true;
    if (err->cause == CAUSE_TOO_NEW)
        return false;
    log_warning("%s; the rules' cooldown and max start afresh", err->message);
    return true;
}

bool incidents_open(struct recorder *recorder, struct incidents **out, struct error *err)
{
    struct incidents *incidents = calloc(1, sizeof *incidents);
    if (!incidents)
        return error_no_memory(err);
    uv_timer_init(&recorder->loop, &incidents->timer);
    incidents->recorder = recorder;
    incidents->cutoff = TIME_NEVER;
    incidents->limits = rule_limits_create();
    incidents->limits_path = path_join(recorder->settings->agent.dir, LIMITS_NAME);
    incidents->paused = json_object();
    bool ok = incidents->limits && incidents->limits_path && incidents->paused
                  ? load_limits(incidents, err) && store_open(recorder->settings, &incidents->store, err)
                  : error_no_memory(err);
    if (ok)
        *out = incidents;
    else
        incidents_close(incidents);
    return ok;
}

static void on_closed(uv_handle_t *timer)
{
    struct incidents *incidents = CONTAINER_OF(timer, struct incidents, timer);
    store_close(incidents->store);
    rule_limits_free(incidents->limits);
    buffer_free(&incidents->limits_bytes);
    json_decref(incidents->paused);
    free(incidents->limits_path);
    free(incidents->latest);
    free(incidents);
}

void incidents_close(struct incidents *incidents)
{
    if (incidents)
        uv_close((uv_handle_t *)&incidents->timer, on_closed);
}
