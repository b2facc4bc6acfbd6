#include "incident/incident.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "incident/crash.h"
#include "incident/hooks.h"
#include "incident/journal.h"
#include "os/clock.h"
#include "os/platform.h"
#include "os/task.h"
#include <stdlib.h>

/* They write in this order, the sessions first since the rings move on, and a dump last since it takes the room that is
 * left. */
static const struct collector *const collectors[] = {&sessions_collector, &settings_collector, &attachments_collector,
                                                     &stacks_collector,   &output_collector,   &pauses_collector,
                                                     &heap_collector,     &dump_collector};
#define PART_COUNT COUNT_OF(collectors)

struct incident {
    struct task task;
    struct incident_host *host;
    enum incident_step step;
    struct draft draft;
    struct part parts[PART_COUNT];
    size_t outstanding;   /* Parts that have yet to end this step. */
    bool is_process_free; /* The parts that hold it up have finished. */
    json_t *entry;

    /* The opening's results. They lie apart, since firings join the draft meanwhile. */
    struct {
        uint64_t bytes;
        char *folder;
        struct error error;
        uint64_t free_bytes;
    } opening;
};

uint64_t incident_estimate(const struct collector_host *host, const struct rule_options *options)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < PART_COUNT; i++)
        bytes += collectors[i]->estimate ? collectors[i]->estimate(host, options) : 0;
    return bytes;
}

static void enter(struct incident *incident, enum incident_step step)
{
    incident->step = step;
    incident->host->stepped(incident->host);
}

static void run_parts(struct incident *incident, enum incident_step step);

static void count_done(struct incident *incident)
{
    if (--incident->outstanding)
        return;
    if (incident->step == INCIDENT_FINISHING && !incident->is_process_free) {
        incident->is_process_free = true;
        run_parts(incident, INCIDENT_FINISHING);
    } else {
        enter(incident, incident->step + 1);
    }
}

static void on_part_done(struct part *part)
{
    count_done(CONTAINER_OF(part->draft, struct incident, draft));
}

/* FINISHING or RELEASING. */
static void run_parts(struct incident *incident, enum incident_step step)
{
    incident->step = step;
    incident->outstanding = 1;
    for (size_t i = 0; i < PART_COUNT; i++) {
        void (*run)(struct part *) = step == INCIDENT_FINISHING ? collectors[i]->finish : collectors[i]->release;
        if (!run || (step == INCIDENT_FINISHING && collectors[i]->holds_process == incident->is_process_free))
            continue;
        incident->outstanding++;
        run(&incident->parts[i]);
    }
    count_done(incident);
}

static void start_task(struct incident *incident, enum incident_step step, task_step *work, task_step *done)
{
    incident->step = step;
    incident->task = (struct task){.work = work, .done = done};
    task_start(incident->host->collectors.loop, &incident->task);
}

static uint64_t measure_free_space(const struct incident *incident)
{
    uint64_t bytes = 0;
    folder_free_space(incident->host->collectors.settings->agent.dir, &bytes, NULL);
    return bytes;
}

static void make_folder(struct task *task)
{
    struct incident *incident = (struct incident *)task;
    incident->opening.folder = store_begin(incident->host->store, incident->opening.bytes, &incident->opening.error);
    if (!incident->opening.folder)
        incident->opening.free_bytes = measure_free_space(incident);
}

static bool take_folder(struct incident *incident)
{
    struct draft *draft = &incident->draft;
    if (!(draft->folder = incident->opening.folder)) {
        draft->error = incident->opening.error;
        draft->free_bytes = incident->opening.free_bytes;
    }
    return draft->folder != NULL;
}

static void on_folder_made(struct task *task)
{
    struct incident *incident = (struct incident *)task;
    if (take_folder(incident))
        enter(incident, INCIDENT_WAITING);
    else
        run_parts(incident, INCIDENT_RELEASING);
}

static void free_incident(struct incident *incident)
{
    for (size_t i = 0; i < PART_COUNT; i++)
        json_decref(incident->parts[i].notes);
    json_decref(incident->entry);
    draft_free(&incident->draft);
    free(incident);
}

static struct incident *create(struct incident_host *host, enum snapshot_kind kind)
{
    struct incident *incident = calloc(1, sizeof *incident);
    if (!incident)
        return NULL;
    incident->host = host;
    incident->draft.kind = kind;
    bool ok = incident_id_make(&incident->draft.id);
    for (size_t i = 0; i < PART_COUNT; i++) {
        incident->parts[i] = (struct part){&host->collectors, &incident->draft, json_array(), .done = on_part_done};
        ok &= incident->parts[i].notes != NULL;
    }
    if (ok)
        return incident;
    free_incident(incident);
    return NULL;
}

bool incident_join(struct incident *incident, const struct firing *firing)
{
    struct draft *draft = &incident->draft;
    size_t position = draft->firing_count;
    if (!draft_add_firing(draft, firing))
        return false;
    if (incident->entry && position < draft->firing_count)
        json_array_append_new(json_object_get(incident->entry, "firings"), journal_firing(&draft->firings[position]));
    for (size_t i = 0; i < PART_COUNT; i++)
        if (collectors[i]->begin)
            collectors[i]->begin(&incident->parts[i], firing);
    return true;
}

/* It shares the parts' notes, so it follows them. */
static json_t *create_entry(const struct incident *incident)
{
    json_t *notes = json_object();
    for (size_t i = 0; i < PART_COUNT; i++)
        json_object_set(notes, collectors[i]->name, incident->parts[i].notes);
    return json_pack("{ss s[] so}", "incident", incident->draft.id.text, "firings", "notes", notes);
}

struct incident *incident_begin(struct incident_host *host, enum snapshot_kind kind, const struct firing *firing)
{
    struct incident *incident = create(host, kind);
    if (!incident)
        return NULL;
    incident->draft.pinned_at = clock_now();
    incident->draft.bytes = incident_estimate(&host->collectors, &firing->options);
    /* Another host's request leaves room for a snapshot of this host's own. */
    incident->opening.bytes = incident->draft.bytes * (kind == SNAPSHOT_FLEET ? 2 : 1);
    bool is_journalled = kind == SNAPSHOT_TRIGGER || kind == SNAPSHOT_FLEET;
    if ((is_journalled && !(incident->entry = create_entry(incident))) || !incident_join(incident, firing)) {
        free_incident(incident);
        return NULL;
    }
    if (incident->draft.error.cause)
        run_parts(incident, INCIDENT_RELEASING);
    else
        start_task(incident, INCIDENT_OPENING, make_folder, on_folder_made);
    return incident;
}

static bool restore_entry(struct incident *incident, const json_t *entry)
{
    if (!incident->draft.firing_count && *json_text_of(entry, "incident"))
        text_put(incident->draft.id.text, sizeof incident->draft.id.text, json_text_of(entry, "incident"));
    for (size_t i = 0; i < PART_COUNT; i++)
        json_array_extend(incident->parts[i].notes,
                          json_object_get(json_object_get(entry, "notes"), collectors[i]->name));
    return journal_restore_firings(entry, &incident->draft);
}

struct incident *incident_restore(struct incident_host *host, const struct crash *crash)
{
    struct incident *incident = create(host, SNAPSHOT_RECOVERED);
    if (!incident)
        return NULL;
    incident->step = INCIDENT_FINISHED;
    incident->draft.crash = crash;
    incident->draft.bytes = incident->opening.bytes = crash->bytes;
    bool ok = !crash->journal_fault.cause ||
              string_list_addf(&incident->draft.warnings, "Firings before the crash may be missing: %s.",
                               crash->journal_fault.message);
    for (size_t i = 0; ok && i < json_array_size(crash->entries); i++)
        ok = restore_entry(incident, json_array_get(crash->entries, i));
    struct firing firing = {
        .time = clock_now(),
        .rule = SNAPSHOT_RECOVERED_RULE,
        .options.is_local = true,
        .reason = "the agent ended without stopping: it was killed, it crashed, or the machine went down",
    };
    if (ok && incident_join(incident, &firing))
        return incident;
    free_incident(incident);
    return NULL;
}

bool incident_take_over(struct incident *incident, enum snapshot_kind kind, const struct firing *firing)
{
    struct draft *draft = &incident->draft;
    if (!incident_join(incident, firing))
        return false;
    firing_free(&draft->firings[0]);
    draft->firings[0] = draft->firings[--draft->firing_count];
    json_array_remove(json_object_get(incident->entry, "firings"), 0);
    draft->kind = kind;
    return true;
}

void incident_set_id(struct incident *incident, const struct incident_id *id)
{
    incident->draft.id = *id;
    json_object_set_new(incident->entry, "incident", json_string(id->text));
}

bool incident_is_full(const struct incident *incident)
{
    for (size_t i = 0; incident->step <= INCIDENT_WAITING && i < PART_COUNT; i++)
        if (collectors[i]->is_full && collectors[i]->is_full(&incident->parts[i]))
            return true;
    return false;
}

void incident_warn(struct incident *incident, const char *sentence)
{
    string_list_add(&incident->draft.warnings, sentence);
}

void incident_finish(struct incident *incident)
{
    incident->draft.end = clock_now();
    run_parts(incident, INCIDENT_FINISHING);
}

/* The firing that stands for the crash comes last, at the last that is known of the dead agent. */
static void date_crash(struct draft *draft)
{
    struct firing *crash = &draft->firings[draft->firing_count - 1];
    for (const struct firing *firing = draft->firings; firing < crash; firing++)
        draft->end = GREATER(draft->end, firing->time);
    if (!draft->end)
        draft->end = crash->time;
    crash->time = crash->earliest = draft->end;
    if (crash > draft->firings)
        string_list_addf(&draft->warnings,
                         "The agent ended %s after %s fired, before it had saved that snapshot. This one holds the "
                         "firing and the history that was left.",
                         duration_text(draft->end - draft->firings[0].time).text, draft->firings[0].rule);
}

static char *commit(struct incident *incident)
{
    struct draft *draft = &incident->draft;
    if (draft->crash)
        date_crash(draft);
    draft_review(draft);
    struct snapshot_part parts[PART_COUNT];
    /* In reverse, so that the sessions have the files that are left. */
    for (size_t i = 0; i < PART_COUNT; i++) {
        const struct error *failure = &incident->parts[i].failure;
        parts[PART_COUNT - 1 - i] =
            (struct snapshot_part){collectors[i]->name, collectors[i]->sensitivity, collectors[i]->file_globs,
                                   failure->cause ? failure->message : NULL};
    }
    struct snapshot_summary summary = {draft->id,  parts,          PART_COUNT,          draft->kind,
                                       draft->end, draft->firings, draft->firing_count, .warnings = &draft->warnings};
    summary.pinned_at = draft->pinned_at;
    summary.owed = draft->owed = hooks_list(incident->host->collectors.settings, draft, HOOKS_DELIVERIES);
    memcpy(summary.coverage, draft->coverage, sizeof summary.coverage);
    return store_commit(incident->host->store, draft->folder, &summary, &draft->error);
}

/* A crash that is set aside has a known size, so a try that cannot succeed writes nothing. */
static bool open_recovered(struct incident *incident)
{
    struct draft *draft = &incident->draft;
    if (draft->bytes && !store_has_room_for_recovery(incident->host->store, draft->bytes, &draft->error))
        return false;
    make_folder(&incident->task);
    return take_folder(incident);
}

static void write_and_commit(struct task *task)
{
    struct incident *incident = (struct incident *)task;
    struct draft *draft = &incident->draft;
    if (draft->crash && !open_recovered(incident))
        return;
    for (size_t i = 0; i < PART_COUNT && !draft->error.cause; i++)
        if (collectors[i]->write)
            collectors[i]->write(&incident->parts[i]);
    char *finished = NULL;
    if (draft->error.cause)
        store_abandon(incident->host->store, draft->folder);
    else
        finished = commit(incident);
    free(draft->folder);
    draft->folder = finished;
    if (!finished)
        draft->free_bytes = measure_free_space(incident);
    else if (draft->crash)
        crash_discard(draft->crash);
    platform_trim_heap();
}

static void on_written(struct task *task)
{
    run_parts((struct incident *)task, INCIDENT_RELEASING);
}

void incident_write(struct incident *incident)
{
    start_task(incident, INCIDENT_WRITING, write_and_commit, on_written);
}

void incident_write_now(struct incident *incident)
{
    write_and_commit(&incident->task);
    on_written(&incident->task);
}

enum incident_step incident_step(const struct incident *incident)
{
    return incident->step;
}

const struct draft *incident_draft(const struct incident *incident)
{
    return &incident->draft;
}

json_t *incident_journal_entry(const struct incident *incident)
{
    return incident->step < INCIDENT_ENDED ? incident->entry : NULL;
}

int64_t incident_silence(const struct incident *incident)
{
    bool has_task = incident->step == INCIDENT_OPENING || incident->step == INCIDENT_WRITING;
    return has_task ? task_silence(&incident->task) : -1;
}

void incident_close(struct incident *incident)
{
    if (incident->step == INCIDENT_ENDED)
        free_incident(incident);
    else if (incident_silence(incident) >= 0)
        task_abandon(&incident->task);
}
