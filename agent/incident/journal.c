#include "incident/journal.h"
#include "base/array.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/file.h"
#include "os/task.h"
#include "snapshot/manifest.h"
#include <stdlib.h>

#define JOURNAL_FORMAT 1
#define LIMITS_NAME "limits.json"
#define MAX_FILE_SIZE (512 * MEGABYTE)

struct journal {
    struct task task;
    struct journal_host host;
    char *path, *limits_path;
    uint64_t latest, saved, saving; /* Changes. The last is 0 while no write is under way. */
    bool limits_changed;
    struct error failure;

    /* The task's. An empty buffer is not written. */
    struct buffer entries, limits;
    struct error outcome;
};

char *journal_path(const char *folder, const char *aside)
{
    return text_format("%s/journal%s.json", folder, aside);
}

static bool replace(const char *path, const struct buffer *bytes, struct error *err)
{
    if (bytes->failed)
        return error_no_memory(err);
    return !bytes->size || file_replace_whole(path, bytes->data, bytes->size, err);
}

static void write_files(struct task *task)
{
    struct journal *journal = (struct journal *)task;
    journal->outcome.cause = CAUSE_NONE;
    if (!replace(journal->path, &journal->entries, &journal->outcome))
        return;
    replace(journal->limits_path, &journal->limits, &journal->outcome);
    if (!journal->entries.size)
        path_remove(journal->path, &journal->outcome);
}

static void start_saving(struct journal *journal)
{
    json_t *entries = journal->host.list_entries(journal->host.context);
    if (!entries || json_array_size(entries)) {
        json_t *document = json_pack("{si sO}", "format", JOURNAL_FORMAT, "incidents", entries);
        json_append_compact(&journal->entries, document);
        json_decref(document);
    }
    json_decref(entries);
    if (journal->limits_changed)
        rule_limits_encode(journal->host.limits, &journal->limits);
    journal->limits_changed = false;
    journal->saving = journal->latest;
    task_start(journal->host.loop, &journal->task);
}

static void on_written(struct task *task)
{
    struct journal *journal = (struct journal *)task;
    if (journal->outcome.cause && !journal->failure.cause)
        log_error("saving the firings and the rules' limits: %s", journal->outcome.message);
    journal->failure = journal->outcome;
    journal->limits_changed |= journal->outcome.cause && (journal->limits.size || journal->limits.failed);
    buffer_free(&journal->entries);
    buffer_free(&journal->limits);
    journal->saved = journal->saving;
    journal->saving = 0;
    if (journal->saved < journal->latest)
        start_saving(journal);
    journal->host.saved(journal->host.context);
}

uint64_t journal_note_change(struct journal *journal, bool limits_changed)
{
    journal->limits_changed |= limits_changed;
    journal->latest++;
    if (!journal->saving)
        start_saving(journal);
    return journal->latest;
}

bool journal_has_saved(const struct journal *journal, uint64_t change)
{
    return !change || change <= journal->saved;
}

int64_t journal_silence(const struct journal *journal)
{
    return journal && journal->saving ? task_silence(&journal->task) : -1;
}

void journal_report(struct journal *journal, struct string_list *problems)
{
    if (!journal->failure.cause)
        return;
    string_list_addf(problems, "The rules' limits would not survive a restart: %s.", journal->failure.message);
    journal_note_change(journal, false);
}

static void free_journal(struct task *task)
{
    struct journal *journal = (struct journal *)task;
    buffer_free(&journal->entries);
    buffer_free(&journal->limits);
    free(journal->limits_path);
    free(journal->path);
    free(journal);
}

void journal_close(struct journal *journal)
{
    if (journal)
        (journal->saving ? task_abandon : free_journal)(&journal->task);
}

static bool load_limits(struct journal *journal, struct error *err)
{
    if (rule_limits_load(journal->host.limits, journal->limits_path, err))
        return true;
    if (err->cause == CAUSE_TOO_NEW)
        return false;
    log_warning("%s; the rules' cooldown and max start afresh", err->message);
    return true;
}

bool journal_open(const struct journal_host *host, struct journal **out, struct error *err)
{
    struct journal *journal = malloc(sizeof *journal);
    if (!journal)
        return error_no_memory(err);
    *journal = (struct journal){{.work = write_files, .done = on_written, .free = free_journal},
                                *host,
                                journal_path(host->folder, ""),
                                .limits_path = path_join(host->folder, LIMITS_NAME)};
    bool ok = journal->path && journal->limits_path ? load_limits(journal, err) : error_no_memory(err);
    if (ok)
        *out = journal;
    else
        journal_close(journal);
    return ok;
}

json_t *journal_firing(const struct firing *firing)
{
    return json_pack("{so sI sI sb so}", "firing", manifest_firing(firing), "earliest", (json_int_t)firing->earliest,
                     "before", (json_int_t)firing->options.before, "fleet", !firing->options.is_local, "hooks",
                     json_from_list(&firing->options.hooks));
}

static bool restore_firing(const json_t *saved, struct draft *draft)
{
    const json_t *listed = json_object_get(saved, "firing");
    json_t *evidence = json_object_get(listed, "evidence");
    struct firing firing = {
        .earliest = GREATER(json_count_of(saved, "earliest"), 0),
        .rule = (char *)json_text_of(listed, "rule"),
        .reason = (char *)json_text_of(listed, "reason"),
        .subject.pid = (uint32_t)json_count_of(listed, "pid"),
        .container = container_from_json(json_object_get(listed, "container")),
        .uncertain = json_is_true(json_object_get(listed, "uncertain")),
        .score = json_number_value(json_object_get(listed, "score")),
        .evidence = json_is_array(evidence) ? evidence : NULL,
        .options = {.before = GREATER(json_count_of(saved, "before"), 0),
                    .is_local = !json_is_true(json_object_get(saved, "fleet")),
                    .worst = (uint32_t)json_count_of(listed, "worst")},
    };
    text_put(firing.subject.name, sizeof firing.subject.name, json_text_of(listed, "process"));
    if (!timestamp_parse(json_text_of(listed, "time"), &firing.time, NULL) || firing.time <= 0)
        return string_list_addf(&draft->warnings, "A firing of %s is left out: its journal entry is damaged.",
                                firing.rule);
    firing.options.before = LESSER(firing.options.before, firing.time);
    bool ok =
        json_add_to_list(json_object_get(saved, "hooks"), &firing.options.hooks) && draft_add_firing(draft, &firing);
    rule_options_free(&firing.options);
    return ok;
}

bool journal_restore_firings(const json_t *entry, struct draft *draft)
{
    size_t index;
    const json_t *saved;
    json_array_foreach (json_object_get(entry, "firings"), index, saved)
        if (!restore_firing(saved, draft))
            return false;
    return true;
}

json_t *journal_parse(const char *text, size_t size, struct error *err)
{
    json_t *document = json_parse(text, size, MAX_FILE_SIZE, err);
    if (!document)
        return NULL;
    json_t *entries = json_object_get(document, "incidents");
    long long format = json_count_of(document, "format");
    bool ok = format == JOURNAL_FORMAT && json_is_array(entries);
    if (format > JOURNAL_FORMAT)
        error_set(err, CAUSE_TOO_NEW,
                  "it is in format %lld and this release knows format %d; run a newer flightrec, or move the file away",
                  format, JOURNAL_FORMAT);
    else if (!ok)
        error_set(err, CAUSE_DAMAGED, "it is not a journal");
    entries = ok ? json_incref(entries) : NULL;
    json_decref(document);
    return entries;
}

json_t *journal_read(const char *path, struct error *err)
{
    struct buffer text = {0};
    json_t *entries = NULL;
    if (!path_exists(path))
        return json_array();
    if (file_read_whole(path, MAX_FILE_SIZE, &text, err) &&
        !(entries = journal_parse(buffer_text(&text), text.size, err)))
        error_wrap(err, "%s", path);
    buffer_free(&text);
    return entries;
}
