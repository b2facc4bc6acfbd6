/* A dump of each of the firing's processes, one at a time. Each must pass the disk's limits by itself, before the
 * process is made to stand still and again at its true size: one that does not fit is left out, and the rest is saved.
 */
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "incident/collector.h"
#include "os/task.h"
#include "session/process_dump.h"
#include "snapshot/admission.h"
#include "snapshot/contents.h"
#include <inttypes.h>
#include <stdlib.h>

#define NO_DUMP (COLLECT_DUMP_MINI - 1)
#define MAX_PROCESSES 32
#define COPY_SIZE ((size_t)MEGABYTE)
#define SLOWEST_BYTES_A_SECOND (20 * MEGABYTE)

/* What admission needs, by itself, since a task that is abandoned outlives the incident. */
struct limits {
    struct settings settings; /* Its limits and agent.dir alone. */
    struct candidate_snapshot snapshot;
};

struct dump {
    struct task task;
    struct part *part;
    struct process_info process;
    enum collect_kind kind;
    bool is_named; /* By the firing, and not just one of the targets. */
    struct limits limits;
    uint64_t bytes;
    struct file file;
    struct error failure;
};

struct dumps {
    struct dump *items[MAX_PROCESSES]; /* NULL for one that was abandoned. */
    uint32_t pids[MAX_PROCESSES];
    size_t count, taken;
    bool is_finishing;
    struct string_list warnings;
};

static enum collect_kind largest_kind(const struct rule_options *options)
{
    enum collect_kind kind = COLLECT_DUMP_FULL;
    while (kind != NO_DUMP && !(options->collect & COLLECT_BIT(kind)))
        kind--;
    return kind;
}

uint64_t dump_forecast(const struct collector_host *host, const struct rule_options *options)
{
    enum collect_kind kind = largest_kind(options);
    if (kind == NO_DUMP)
        return 0;
    struct session_status status;
    session_set_status(host->sessions, &status);
    uint64_t most = 0;
    size_t index;
    const json_t *attached;
    json_array_foreach (status.processes, index, attached) {
        uint64_t bytes = process_dump_guess((uint32_t)json_count_of(attached, "pid"), kind);
        most = GREATER(most, bytes);
    }
    session_status_free(&status);
    return most;
}

static void free_dump(struct task *task)
{
    struct dump *dump = (struct dump *)task;
    file_close(&dump->file);
    free(dump->limits.settings.agent.dir);
    free((char *)dump->limits.snapshot.rule);
    free(dump);
}

/* Whether a snapshot may hold `held` bytes and then `more`. */
static bool is_admitted(const struct limits *limits, uint64_t held, uint64_t more, struct error *err)
{
    struct catalog catalog = {0};
    struct candidate_snapshot snapshot = limits->snapshot;
    snapshot.bytes = held + more;
    char *folder = path_join(limits->settings.agent.dir, SNAPSHOT_FOLDER);
    bool fits = folder ? catalog_refresh(&catalog, folder, err) &&
                             admission_forecast(&limits->settings, folder, &catalog, snapshot, err)
                       : error_no_memory(err);
    catalog_free(&catalog);
    free(folder);
    return fits;
}

static void estimate_dump(struct task *task)
{
    struct dump *dump = (struct dump *)task;
    if (process_dump_estimate(&dump->process, dump->kind, &dump->bytes, &dump->failure))
        is_admitted(&dump->limits, dump->limits.snapshot.bytes, dump->bytes, &dump->failure);
}

static void take_dump(struct task *task)
{
    struct dump *dump = (struct dump *)task;
    struct file_info info;
    if (process_dump_take(&dump->process, dump->kind, dump->bytes, dump->limits.settings.snapshots.min_free,
                          &dump->file, &dump->failure) &&
        file_describe(&dump->file, &info, &dump->failure))
        dump->bytes = info.size;
}

static void warn(struct string_list *warnings, const struct process_info *process, const char *reason)
{
    string_list_addf(warnings, "There is no dump of %s (pid %" PRIu32 "): %s.", process->name, process->pid, reason);
}

static void start_step(struct dump *dump, task_step *work);

static uint64_t bytes_taken(const struct dumps *dumps)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < dumps->taken; i++)
        bytes += dumps->items[i] && !dumps->items[i]->failure.cause ? dumps->items[i]->bytes : 0;
    return bytes;
}

static void go_on(struct part *part)
{
    struct dumps *dumps = part->state;
    if (++dumps->taken < dumps->count) {
        dumps->items[dumps->taken]->limits.snapshot.bytes += bytes_taken(dumps);
        start_step(dumps->items[dumps->taken], estimate_dump);
    } else if (dumps->is_finishing) {
        part->done(part);
    }
}

static void on_step_done(struct task *task)
{
    struct dump *dump = (struct dump *)task;
    if (task->work == estimate_dump && !dump->failure.cause)
        start_step(dump, take_dump);
    else
        go_on(dump->part);
}

static void on_stuck(struct task *task)
{
    struct dump *dump = (struct dump *)task;
    struct dumps *dumps = dump->part->state;
    struct error failure;
    error_set(&failure, CAUSE_TIMEOUT, "there was no answer within %s; see whether it is stopped or hung",
              duration_text(task->patience).text);
    warn(&dumps->warnings, &dump->process, failure.message);
    dumps->items[dumps->taken] = NULL;
    go_on(dump->part);
}

static void start_step(struct dump *dump, task_step *work)
{
    const struct collector_host *host = dump->part->host;
    int64_t patience = host->settings->snapshots.timeout + (int64_t)(dump->bytes / SLOWEST_BYTES_A_SECOND) * SECOND;
    dump->task = (struct task){work, on_step_done, patience, on_stuck, free_dump, .subject = dump->process.pid};
    task_start(host->loop, &dump->task);
}

static struct dump *create_dump(struct part *part, const struct firing *firing, const struct process_info *process)
{
    const struct settings *settings = part->host->settings;
    struct dump *dump = calloc(1, sizeof *dump);
    if (!dump)
        return NULL;
    dump->part = part;
    dump->process = *process;
    dump->is_named = process->pid == firing->subject.pid;
    dump->kind = largest_kind(&firing->options);
    dump->limits.settings.snapshots.min_free = settings->snapshots.min_free;
    dump->limits.settings.snapshots.max_total = settings->snapshots.max_total;
    dump->limits.settings.agent.dir = text_copy(settings->agent.dir);
    dump->limits.snapshot = (struct candidate_snapshot){part->draft->kind, text_copy(firing->rule), part->draft->bytes};
    if (dump->limits.settings.agent.dir && dump->limits.snapshot.rule)
        return dump;
    free_dump(&dump->task);
    return NULL;
}

static void add_process(struct part *part, const struct firing *firing, const struct process_info *process)
{
    struct dumps *dumps = part->state;
    for (size_t i = 0; i < dumps->count; i++)
        if (dumps->pids[i] == process->pid)
            return;
    struct dump *dump = dumps->count < MAX_PROCESSES ? create_dump(part, firing, process) : NULL;
    if (!dump) {
        string_list_add_once(&dumps->warnings, "Some processes have no dump, since a snapshot takes at most 32.");
        return;
    }
    dumps->pids[dumps->count] = process->pid;
    dumps->items[dumps->count++] = dump;
    if (dumps->count == dumps->taken + 1) {
        dump->limits.snapshot.bytes += bytes_taken(dumps);
        start_step(dump, estimate_dump);
    }
}

static void begin(struct part *part, const struct firing *firing)
{
    if (part->draft->crash || largest_kind(&firing->options) == NO_DUMP)
        return;
    struct dumps *dumps = part->state ? part->state : (part->state = calloc(1, sizeof *dumps));
    struct error reason;
    if (!dumps)
        error_no_memory(&part->failure);
    else if (part->draft->end)
        string_list_addf(&dumps->warnings, "%s fired too late for a dump in this snapshot.", firing->rule);
    else if (!part_each_process(part, firing, add_process, &reason))
        string_list_addf(&dumps->warnings, "There is no dump for %s: %s.", firing->rule, reason.message);
}

static void finish(struct part *part)
{
    struct dumps *dumps = part->state;
    if (dumps)
        dumps->is_finishing = true;
    if (!dumps || dumps->taken == dumps->count)
        part->done(part);
}

static bool copy_file(struct file *from, uint64_t size, const char *path, struct error *err)
{
    struct file to = {0};
    uint8_t *block = malloc(COPY_SIZE);
    bool ok = block ? file_open(path, FILE_MODE_NEW, &to, err) : error_no_memory(err);
    for (uint64_t at = 0; ok && at < size; at += COPY_SIZE) {
        size_t got;
        ok = file_read_at(from, at, block, (size_t)LESSER(size - at, COPY_SIZE), &got, err) &&
             file_write(&to, block, got, err);
    }
    file_close(&to);
    free(block);
    return ok;
}

static bool write_dump(const struct part *part, struct dump *dump)
{
    struct error *err = &dump->failure;
    char *name = text_format("%s-%" PRIu32, dump->process.name, dump->process.pid);
    char *path = NULL;
    bool written = name ? is_admitted(&dump->limits, contents_size(part->draft->folder), dump->bytes, err) &&
                              (path = part_new_path(part, SNAPSHOT_DUMPS, name, ".dmp", err)) &&
                              copy_file(&dump->file, dump->bytes, path, err)
                        : error_no_memory(err);
    if (path && !written)
        path_remove(path, NULL);
    file_close(&dump->file);
    free(path);
    free(name);
    return written;
}

/* A wrapper script among the targets is no fault, unless no target gave a dump. */
static void write_dumps(struct part *part)
{
    struct dumps *dumps = part->state;
    if (!dumps)
        return;
    bool has_any = false;
    for (size_t i = 0; i < dumps->count; i++)
        has_any |= dumps->items[i] && !dumps->items[i]->failure.cause && write_dump(part, dumps->items[i]);
    for (size_t i = 0; i < dumps->count; i++) {
        const struct dump *dump = dumps->items[i];
        if (dump && dump->failure.cause && (dump->failure.cause != CAUSE_MISSING || dump->is_named || !has_any))
            warn(&dumps->warnings, &dump->process, dump->failure.message);
    }
    part_report(part, &dumps->warnings);
}

static void release(struct part *part)
{
    struct dumps *dumps = part->state;
    for (size_t i = 0; dumps && i < dumps->count; i++)
        if (dumps->items[i])
            (i == dumps->taken ? task_abandon : free_dump)(&dumps->items[i]->task);
    if (dumps)
        string_list_free(&dumps->warnings);
    free(dumps);
    part->done(part);
}

const struct collector dump_collector = {
    .name = "dump",
    .sensitivity = SENSITIVITY_MEMORY,
    .file_globs = (const char *const[]){SNAPSHOT_DUMPS "/*", NULL},
    .holds_process = true,
    .begin = begin,
    .finish = finish,
    .write = write_dumps,
    .release = release,
};
