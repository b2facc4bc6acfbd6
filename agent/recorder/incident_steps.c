/* Takes each incident through its steps. Several may be pinned at once; they are saved one at a time. */
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "os/platform.h"
#include "recorder/hooks.h"
#include "recorder/incident.h"
#include "recorder/losses.h"
#include "recorder/rule_set.h"
#include <stdlib.h>

static struct incident *incident_of(uv_work_t *work)
{
    return CONTAINER_OF(work, struct incident, work);
}

static void run_off_loop(struct incident *incident, enum incident_step step, uv_work_cb work, uv_after_work_cb after)
{
    incident->step = step;
    uv_queue_work(&incident->incidents->recorder->loop, &incident->work, work, after);
}

void incident_finish(struct incident *incident)
{
    struct incidents *incidents = incident->incidents;
    for (size_t i = 0; i < incident->waiter_count; i++)
        incident->waiters[i].done(incident->waiters[i].context, incident->folder, &incident->failed_hooks,
                                  incident->folder ? NULL : &incident->error);
    struct incident **link = &incidents->first;
    while (*link && *link != incident)
        link = &(*link)->next;
    if (*link)
        *link = incident->next;
    incident_free(incident);
}

static void on_hook_ended(void *context, const char *hook, const char *failure)
{
    struct incident *incident = context;
    if (failure)
        string_list_addf(&incident->failed_hooks, "hook %s %s", hook, failure);
    if (--incident->outstanding == 0)
        incident_finish(incident);
}

/* Each hook runs once, for the first firing that asks for it. Only a test waits for its hooks. */
static void start_hooks(struct incident *incident, const struct string_list *names, const struct firing *firing,
                        struct string_list *started)
{
    struct hook_occasion occasion = {incident->folder, firing->rule, firing->reason};
    bool waits = incident->kind == SNAPSHOT_TEST;
    for (size_t i = 0; i < names->count; i++) {
        if (string_list_has(started, names->items[i]))
            continue;
        string_list_add(started, names->items[i]);
        incident->outstanding += waits;
        hooks_run(incident->incidents->recorder->hooks, names->items[i], &occasion,
                  (struct hook_listener){waits ? on_hook_ended : NULL, incident});
    }
}

static void note_success(struct incident *incident)
{
    struct incidents *incidents = incident->incidents;
    incidents->saved++;
    incidents->failure.cause = CAUSE_NONE;
    json_object_clear(incidents->paused);
    free(incidents->latest);
    incidents->latest = text_copy(incident->folder);
    log_info("saved %s", incident->folder);
    for (size_t i = 0; i < incident->warnings.count; i++)
        log_warning("%s", incident->warnings.items[i]);

    struct string_list started = {0};
    start_hooks(incident, &incidents->recorder->settings->snapshots.hooks, incident->firings, &started);
    for (size_t i = 0; i < incident->firing_count; i++)
        start_hooks(incident, &incident->firings[i].options.hooks, &incident->firings[i], &started);
    string_list_free(&started);
}

static void note_failure(struct incident *incident)
{
    struct incidents *incidents = incident->incidents;
    error_wrap(&incident->error, "the snapshot for %s was not saved", incident->firings[0].rule);
    log_error("%s", incident->error.message);
    incidents->failed++;
    incidents->failed_at = clock_now();
    incidents->failed_bytes = incident->bytes;
    folder_free_space(incidents->recorder->settings->agent.dir, &incidents->failed_free_bytes, NULL);
    incidents->failure = incident->error;
    if (incident->kind == SNAPSHOT_TRIGGER)
        incidents_refund(incidents, incident);
}

void incident_conclude(struct incident *incident)
{
    incident->step = INCIDENT_HOOKS;
    incident->outstanding = 1;
    if (incident->folder)
        note_success(incident);
    else if (incident->error.cause == CAUSE_EXISTS && incident->firings[0].options.worst)
        log_info("%s", incident->error.message);
    else
        note_failure(incident);
    on_hook_ended(incident, NULL, NULL);
}

static void commit(uv_work_t *work)
{
    incident_commit(incident_of(work));
    platform_trim_heap();
}

static void on_committed(uv_work_t *work, int status)
{
    (void)status;
    struct incidents *incidents = incident_of(work)->incidents;
    incident_conclude(incident_of(work));
    incidents_advance(incidents);
}

static void find_attachments(uv_work_t *work)
{
    struct incident *incident = incident_of(work);
    snapshot_extras_find_attachments(&incident->extras, incident->firings, incident->firing_count,
                                     incident->incidents->recorder->settings->snapshots.timeout, &incident->warnings);
}

static void on_attachments_found(uv_work_t *work, int status)
{
    (void)status;
    struct incident *incident = incident_of(work);
    for (size_t i = 0; i < incident->extras.attachment_count; i++) {
        struct attachment *attachment = &incident->extras.attachments[i];
        attachment->is_allowed =
            rule_set_may_read(incident->incidents->recorder->rules, attachment->rule, attachment->path);
    }
    incident->step = INCIDENT_SAVED;
    incidents_advance(incident->incidents);
}

static void on_captured(struct capture *capture)
{
    struct incident *incident = CONTAINER_OF(capture, struct incident_capture, capture)->incident;
    incident_take_capture(incident, capture);
    if (--incident->outstanding)
        return;
    /* What the flush brought in belongs to the snapshot too. */
    for (int kind = 0; kind < SESSION_KIND_COUNT; kind++)
        incident->end = GREATER(incident->end, incident->coverage[kind].last);
    losses_put_tap(incident->incidents->recorder->losses, incident->coverage);
    incident_review(incident);
    run_off_loop(incident, INCIDENT_GATHERING, find_attachments, on_attachments_found);
}

static void save(struct incident *incident)
{
    struct recorder *recorder = incident->incidents->recorder;
    struct session_set *sessions = &recorder->sessions;
    losses_flush(recorder->losses);
    incident->step = INCIDENT_SAVING;
    incident->end = clock_now();
    if (incident->end < incident->due)
        string_list_addf(&incident->warnings,
                         "The agent was ending, so recording went on for %s after the firing rather than %s.",
                         duration_text(incident->end - incident->firings[0].time).text,
                         duration_text(incident->firings[0].options.after).text);
    if (sessions->kernel_problem)
        string_list_add(&incident->warnings, sessions->kernel_problem);
    incident->outstanding = sessions->count;
    for (size_t i = 0; i < sessions->count; i++)
        sessions->items[i].type->save(sessions->items[i].tracer, &incident->captures[i].capture);
}

static void on_timer(uv_timer_t *timer)
{
    incidents_advance(CONTAINER_OF(timer, struct incidents, timer));
}

void incidents_advance_soon(struct incidents *incidents)
{
    uv_timer_start(&incidents->timer, on_timer, 0, 0);
}

static int64_t time_to_save(const struct incident *incident)
{
    return incident->due > incident->incidents->cutoff ? 0 : incident->due;
}

static bool is_any_saving(const struct incidents *incidents)
{
    for (const struct incident *each = incidents->first; each; each = each->next)
        if (each->step >= INCIDENT_SAVING && each->step <= INCIDENT_COMMITTING)
            return true;
    return false;
}

void incidents_advance(struct incidents *incidents)
{
    struct incident *soonest = NULL;
    for (struct incident *each = incidents->first; each; each = each->next) {
        if (each->step == INCIDENT_SAVED && each->limits_version <= incidents->limits_saved_version)
            run_off_loop(each, INCIDENT_COMMITTING, commit, on_committed);
        if (each->step == INCIDENT_PINNED && (!soonest || time_to_save(each) < time_to_save(soonest)))
            soonest = each;
    }
    if (is_any_saving(incidents))
        return;
    if (soonest && time_to_save(soonest) <= clock_now()) {
        save(soonest);
        return;
    }
    int64_t next = recovery_retry(incidents);
    if (soonest && soonest->due < next)
        next = soonest->due;
    if (next != TIME_NEVER)
        uv_timer_start(&incidents->timer, on_timer, clock_milliseconds_until(next), 0);
}

bool incident_end_if_full(struct incident *incident)
{
    const struct session_set *sessions = &incident->incidents->recorder->sessions;
    for (size_t i = 0; incident->step == INCIDENT_PINNED && i < sessions->count; i++) {
        const struct session_type *type = sessions->items[i].type;
        incident->is_full |= type->is_full && type->is_full(&incident->captures[i].capture);
    }
    if (!incident->is_full)
        return false;
    string_list_add(
        &incident->warnings,
        "A rule fired after a log here was full. `after` ends there, and that firing has its own snapshot.");
    incident->due = LESSER(incident->due, clock_now());
    /* By the timer, since a firing comes from within a script's own work. */
    incidents_advance_soon(incident->incidents);
    return true;
}

static void make_folder(uv_work_t *work)
{
    struct incident *incident = incident_of(work);
    incident->folder = store_begin(incident->incidents->store, incident->bytes, &incident->error);
}

static void on_folder_made(uv_work_t *work, int status)
{
    (void)status;
    struct incident *incident = incident_of(work);
    struct incidents *incidents = incident->incidents;
    struct session_set *sessions = &incidents->recorder->sessions;
    if (!incident->folder) {
        incident_conclude(incident);
        return;
    }
    bool is_immediate = time_to_save(incident) <= clock_now() && !is_any_saving(incidents);
    for (size_t i = 0; i < sessions->count; i++) {
        incident->captures[i] = (struct incident_capture){
            .capture = {.folder = incident->folder, .is_immediate = is_immediate, .done = on_captured},
            .incident = incident,
        };
        sessions->items[i].type->pin(sessions->items[i].tracer, &incident->captures[i].capture);
    }
    incident->step = INCIDENT_PINNED;
    if (is_immediate)
        save(incident);
    else
        incidents_advance(incidents);
}

void incident_begin(struct incident *incident)
{
    struct recorder *recorder = incident->incidents->recorder;
    for (size_t i = 0; i < recorder->sessions.count; i++)
        incident->bytes += recorder->sessions.items[i].type->snapshot_size(recorder->sessions.items[i].tracer);
    snapshot_extras_set_settings(&incident->extras, recorder->settings);
    rule_set_add_to_extras(recorder->rules, &incident->extras);
    incident->next = incident->incidents->first;
    incident->incidents->first = incident;
    run_off_loop(incident, INCIDENT_BEGINNING, make_folder, on_folder_made);
}
