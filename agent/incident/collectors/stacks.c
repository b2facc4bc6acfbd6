/* Every thread's state and stack: at the firing, and twice more before `after` is over, so that a thread that is stuck
 * can be told from one that is busy. The managed half of each round goes into the process's own log. */
#include "base/array.h"
#include "format/samples/events.h"
#include "incident/collector.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/task.h"
#include "session/thread_survey.h"
#include <stdlib.h>

#define MAX_PROCESSES 32
#define MAX_ROUNDS 8
#define LATER_ROUNDS 2
/* The last round is this long before the end, since the managed half must begin before the sessions are flushed. */
#define LEAST_PAUSE (150 * MILLISECOND)
#define LONGEST_PARTING (500 * MILLISECOND) /* Of a round's two halves. */
#define USUAL_SIZE (256 * KILOBYTE)

/* The task's own while it runs. */
struct round {
    struct task task;
    struct part *part;
    struct thread_survey *survey;
    struct process_info processes[MAX_PROCESSES];
    size_t count;
    uint32_t number;
    struct thread_survey_output output;
};

struct stacks {
    uv_timer_t timer;
    struct round *round; /* NULL once one has not come back. */
    bool is_busy, is_finishing, has_newcomer, owes_managed_half;
    struct process_info processes[MAX_PROCESSES];
    size_t count;
    int64_t end;
    unsigned rounds_left;
    struct thread_survey_output taken;
};

static uint64_t estimate(const struct collector_host *host, const struct rule_options *options)
{
    (void)host;
    return options->collect & COLLECT_BIT(COLLECT_STACKS) ? USUAL_SIZE : 0;
}

static void free_output(struct thread_survey_output *output)
{
    buffer_free(&output->lines);
    string_list_free(&output->warnings);
}

static void free_round(struct task *task)
{
    struct round *round = (struct round *)task;
    thread_survey_free(round->survey);
    free_output(&round->output);
    free(round);
}

static void survey_processes(struct task *task)
{
    struct round *round = (struct round *)task;
    if (!round->survey && !(round->survey = thread_survey_create()))
        round->output.lines.failed = true;
    for (size_t i = 0; round->survey && i < round->count; i++)
        thread_survey_take(round->survey, &round->processes[i], round->number, &round->output);
}

/* The runtime stops its threads for this, so where there is time it comes after the native half, which would show a
 * running thread as waiting. */
static void ask_for_managed_half(struct part *part)
{
    struct stacks *stacks = part->state;
    for (size_t i = 0; stacks->owes_managed_half && i < stacks->count; i++)
        session_set_sample_stacks(part->host->sessions, stacks->processes[i].pid);
    stacks->owes_managed_half = false;
}

static void on_due(uv_timer_t *timer);

static void end_round(struct part *part)
{
    struct stacks *stacks = part->state;
    ask_for_managed_half(part);
    stacks->is_busy = false;
    int64_t left = stacks->end - LEAST_PAUSE - clock_now();
    int64_t pause = stacks->rounds_left && left >= LEAST_PAUSE ? GREATER(left / stacks->rounds_left, LEAST_PAUSE) : 0;
    stacks->rounds_left -= pause && !stacks->has_newcomer;
    if (stacks->is_finishing)
        part->done(part);
    else if (stacks->has_newcomer)
        uv_timer_start(&stacks->timer, on_due, 0, 0);
    else if (pause)
        uv_timer_start(&stacks->timer, on_due, (uint64_t)(pause / MILLISECOND), 0);
}

/* What is taken is copied, so that a later round that sticks does not take it along. */
static void on_surveyed(struct task *task)
{
    struct round *round = (struct round *)task;
    struct thread_survey_output *taken = &((struct stacks *)round->part->state)->taken, *all = &round->output;
    if (all->lines.size > taken->lines.size)
        buffer_append(&taken->lines, all->lines.data + taken->lines.size, all->lines.size - taken->lines.size);
    taken->lines.failed |= all->lines.failed;
    taken->events = all->events;
    taken->last = all->last;
    string_list_merge(&taken->warnings, &all->warnings);
    end_round(round->part);
}

static void on_stuck(struct task *task)
{
    struct part *part = ((struct round *)task)->part;
    struct stacks *stacks = part->state;
    stacks->round = NULL;
    string_list_add(&stacks->taken.warnings,
                    "Some threads' stacks are missing: a process's memory or files could not be read in time.");
    end_round(part);
}

static void on_native_half_late(uv_timer_t *timer)
{
    ask_for_managed_half(timer->data);
}

static void start_round(struct part *part)
{
    struct stacks *stacks = part->state;
    struct round *round = stacks->round;
    if (!round || stacks->is_busy || round->number == MAX_ROUNDS)
        return;
    uv_timer_stop(&stacks->timer);
    stacks->is_busy = true;
    stacks->has_newcomer = false;
    round->number++;
    round->count = stacks->count;
    memcpy(round->processes, stacks->processes, sizeof round->processes);
    round->task = (struct task){.work = survey_processes,
                                .done = on_surveyed,
                                .patience = part->host->settings->snapshots.timeout,
                                .timed_out = on_stuck,
                                .free = free_round,
                                .subject = round->processes[0].pid};
    task_start(part->host->loop, &round->task);
    stacks->owes_managed_half = true;
    int64_t left = LESSER(stacks->end - LEAST_PAUSE / 2 - clock_now(), LONGEST_PARTING);
    if (left > 0)
        uv_timer_start(&stacks->timer, on_native_half_late, (uint64_t)(left / MILLISECOND), 0);
    else
        ask_for_managed_half(part);
}

static void on_due(uv_timer_t *timer)
{
    start_round(timer->data);
}

static struct stacks *state_of(struct part *part)
{
    if (part->state)
        return part->state;
    struct stacks *stacks = calloc(1, sizeof *stacks);
    if (!stacks || !(stacks->round = calloc(1, sizeof *stacks->round))) {
        free(stacks);
        error_no_memory(&part->failure);
        return NULL;
    }
    stacks->round->part = part;
    uv_timer_init(part->host->loop, &stacks->timer);
    stacks->timer.data = part;
    return part->state = stacks;
}

static void add_process(struct part *part, const struct firing *firing, const struct process_info *process)
{
    struct stacks *stacks = !process->is_kernel ? state_of(part) : NULL;
    if (!stacks)
        return;
    stacks->end = GREATER(stacks->end, firing->time + firing->options.after);
    for (size_t i = 0; i < stacks->count; i++)
        if (stacks->processes[i].pid == process->pid)
            return;
    if (stacks->count == MAX_PROCESSES) {
        string_list_add_once(&stacks->taken.warnings, "Threads' stacks were taken of the first 32 processes only.");
        return;
    }
    stacks->processes[stacks->count++] = *process;
    stacks->has_newcomer = true;
    stacks->rounds_left = LATER_ROUNDS;
}

static void begin(struct part *part, const struct firing *firing)
{
    if (part->draft->crash || !estimate(part->host, &firing->options))
        return;
    part_each_process(part, firing, add_process, NULL);
    if (part->state && ((struct stacks *)part->state)->has_newcomer)
        start_round(part);
}

static void finish(struct part *part)
{
    struct stacks *stacks = part->state;
    if (stacks) {
        uv_timer_stop(&stacks->timer);
        stacks->is_finishing = true;
        ask_for_managed_half(part);
    }
    if (!stacks || !stacks->is_busy)
        part->done(part);
}

static void write_stacks(struct part *part)
{
    const struct thread_survey_output *taken = part->state ? &((struct stacks *)part->state)->taken : NULL;
    struct draft *draft = part->draft;
    if (!taken)
        return;
    part_report(part, &taken->warnings);
    if (taken->lines.size == 0 && !taken->lines.failed)
        return;
    char *path = taken->lines.failed ? NULL : path_join(draft->folder, STACKS_FILE);
    if (path ? file_write_whole(path, taken->lines.data, taken->lines.size, &part->failure)
             : error_no_memory(&part->failure)) {
        struct coverage *user = &draft->coverage[SESSION_USER];
        user->events += taken->events;
        user->last = GREATER(user->last, taken->last);
        draft->end = GREATER(draft->end, taken->last);
    } else {
        string_list_addf(&draft->warnings, "The threads' stacks are missing: %s.", part->failure.message);
        if (path)
            path_remove(path, NULL);
    }
    free(path);
}

static void finish_release(uv_handle_t *timer)
{
    struct part *part = timer->data;
    free(part->state);
    part->done(part);
}

static void release(struct part *part)
{
    struct stacks *stacks = part->state;
    if (!stacks) {
        part->done(part);
        return;
    }
    if (stacks->is_busy)
        task_abandon(&stacks->round->task);
    else if (stacks->round)
        free_round(&stacks->round->task);
    free_output(&stacks->taken);
    uv_close((uv_handle_t *)&stacks->timer, finish_release);
}

const struct collector stacks_collector = {
    .name = "stacks",
    .sensitivity = SENSITIVITY_EVENTS,
    .file_globs = (const char *const[]){STACKS_FILE, NULL},
    .estimate = estimate,
    .begin = begin,
    .finish = finish,
    .write = write_stacks,
    .release = release,
};
