/* The end of standard error. That of a process that has ended is read at the firing, before a restart can overwrite
 * it; the others' when `after` is over. */
#include "base/array.h"
#include "base/text.h"
#include "incident/collector.h"
#include "os/task.h"
#include "session/stderr_watch.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_PROCESSES 32

/* The task's own while it runs. */
struct reading {
    struct task task;
    struct part *part;
    struct subject process;
    bool is_last_chance, has_ended, is_read;
    struct buffer text;
    struct error error;
};

struct slot {
    struct subject process;
    struct reading *reading; /* NULL once it has not come back. */
    bool is_busy;
};

struct output {
    struct slot slots[MAX_PROCESSES];
    size_t count, busy;
    bool is_finishing, is_crowded;
};

static uint64_t estimate(const struct collector_host *host, const struct rule_options *options)
{
    (void)options;
    bool is_wanted = host->session_host->plan.needs->causes & RECORD_BIT(RECORD_OUTPUT);
    return is_wanted ? STDERR_TAIL : 0;
}

static void free_reading(struct task *task)
{
    buffer_free(&((struct reading *)task)->text);
    free(task);
}

static void read_output(struct task *task)
{
    struct reading *reading = (struct reading *)task;
    struct process_info now;
    reading->has_ended = !process_describe(reading->process.pid, &now) || now.has_ended || now.name_is_a_guess ||
                         (reading->process.start_stamp && now.start_stamp != reading->process.start_stamp);
    reading->is_read = reading->has_ended || reading->is_last_chance;
    if (reading->is_read &&
        stderr_watch_read(reading->process.pid, reading->has_ended, &reading->text, &reading->error))
        reading->error.cause = CAUSE_NONE;
}

static void start_reading(struct part *part, struct slot *slot);

static void end_reading(struct task *task, bool came_back)
{
    struct reading *reading = (struct reading *)task;
    struct part *part = reading->part;
    struct output *output = part->state;
    struct slot *slot = output->slots;
    while (slot->reading != reading)
        slot++;
    slot->reading = came_back ? reading : NULL;
    slot->is_busy = false;
    output->busy--;
    if (output->is_finishing)
        start_reading(part, slot);
    if (output->is_finishing && !output->busy)
        part->done(part);
}

static void on_read(struct task *task)
{
    end_reading(task, true);
}

static void on_stuck(struct task *task)
{
    end_reading(task, false);
}

static void start_reading(struct part *part, struct slot *slot)
{
    struct output *output = part->state;
    struct reading *reading = slot->reading;
    if (!reading || slot->is_busy || reading->is_read)
        return;
    slot->is_busy = true;
    output->busy++;
    reading->is_last_chance = output->is_finishing;
    reading->task = (struct task){.work = read_output,
                                  .done = on_read,
                                  .patience = part->host->settings->snapshots.timeout,
                                  .timed_out = on_stuck,
                                  .free = free_reading,
                                  .subject = slot->process.pid};
    task_start(part->host->loop, &reading->task);
}

static void add_process(struct part *part, const struct subject *process)
{
    struct output *output = part->state;
    for (size_t i = 0; i < output->count; i++)
        if (output->slots[i].process.pid == process->pid) {
            start_reading(part, &output->slots[i]);
            return;
        }
    if (output->count == MAX_PROCESSES) {
        output->is_crowded = true;
        return;
    }
    struct reading *reading = calloc(1, sizeof *reading);
    if (!reading) {
        error_no_memory(&part->failure);
        return;
    }
    *reading = (struct reading){.part = part, .process = *process};
    output->slots[output->count] = (struct slot){.process = *process, .reading = reading};
    start_reading(part, &output->slots[output->count++]);
}

/* Where no target is named every process is one, and only the firing's own is taken. */
static void begin(struct part *part, const struct firing *firing)
{
    if (part->draft->crash || !estimate(part->host, &firing->options))
        return;
    if (!part->state && !(part->state = calloc(1, sizeof(struct output)))) {
        error_no_memory(&part->failure);
        return;
    }
    const struct targets *targets = part->host->session_host->targets;
    if (firing->subject.pid && targets_include(targets, firing->subject.pid, firing->subject.name)) {
        add_process(part, &firing->subject);
        return;
    }
    size_t position = 0;
    for (const struct process_info *each;
         !targets_are_everyone(targets) && (each = targets_next(targets, &position));) {
        struct subject process = {.pid = each->pid, .start_stamp = each->start_stamp};
        text_put(process.name, sizeof process.name, each->name);
        add_process(part, &process);
    }
}

static void finish(struct part *part)
{
    struct output *output = part->state;
    if (output)
        output->is_finishing = true;
    for (size_t i = 0; output && i < output->count; i++)
        start_reading(part, &output->slots[i]);
    if (!output || !output->busy)
        part->done(part);
}

/* Live processes that share a stream would each get the same file. */
static bool is_repeated(const struct output *output, const struct slot *slot)
{
    const struct buffer *text = &slot->reading->text;
    for (const struct slot *other = output->slots; other < slot && !slot->reading->has_ended; other++)
        if (other->reading && other->reading->text.size == text->size &&
            memcmp(other->reading->text.data, text->data, text->size) == 0)
            return true;
    return false;
}

/* A process that lives has no last words to miss, so only the list of parts tells of its stream. */
static void write_slot(struct part *part, const struct slot *slot)
{
    const struct reading *reading = slot->reading;
    struct error err = {CAUSE_TIMEOUT, "it could not be read within snapshots.timeout"};
    if (reading)
        err = reading->error;
    char name[PROCESS_NAME_CAPACITY + 16];
    snprintf(name, sizeof name, "%" PRIu32 "-%s", slot->process.pid, slot->process.name);
    if (reading && !err.cause &&
        (!reading->text.size || is_repeated(part->state, slot) ||
         part_write_file(part, SNAPSHOT_OUTPUT, name, ".txt", reading->text.data, reading->text.size, &err)))
        return;
    error_set(&part->failure, err.cause, "The standard error of %s (pid %" PRIu32 ") is missing: %s.",
              slot->process.name, slot->process.pid, err.message);
    if (!reading || reading->has_ended || reading->text.size)
        string_list_add(&part->draft->warnings, part->failure.message);
}

static void write_files(struct part *part)
{
    const struct output *output = part->state;
    for (size_t i = 0; output && i < output->count; i++)
        write_slot(part, &output->slots[i]);
    if (output && output->is_crowded) {
        error_set(&part->failure, CAUSE_FAILED, "Standard error was read of the first %d processes only.",
                  MAX_PROCESSES);
        string_list_add(&part->draft->warnings, part->failure.message);
    }
}

static void release(struct part *part)
{
    struct output *output = part->state;
    for (size_t i = 0; output && i < output->count; i++) {
        struct slot *slot = &output->slots[i];
        if (slot->is_busy)
            task_abandon(&slot->reading->task);
        else if (slot->reading)
            free_reading(&slot->reading->task);
    }
    free(output);
    part->done(part);
}

const struct collector output_collector = {
    .name = "output",
    .sensitivity = SENSITIVITY_TEXT,
    .file_globs = (const char *const[]){SNAPSHOT_OUTPUT "/*", NULL},
    .estimate = estimate,
    .begin = begin,
    .finish = finish,
    .write = write_files,
    .release = release,
};
