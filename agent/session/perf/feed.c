/* CPU samples and the stacks of native crashes, in the user session, so that they need neither root nor tracefs.
 * The sampler works in a task, since it reads the targets' files; the loop only hands it plans and stores its chunks.
 */
#include "base/array.h"
#include "os/boot.h"
#include "os/clock.h"
#include "os/task.h"
#include "session/command.h"
#include "session/perf/sampler.h"
#include "session/perf/samples_log.h"
#include <stdlib.h>
#include <time.h>

#define CHUNK_AGE (600 * MILLISECOND)
#define LONGEST_NAP_MS 50
#define LONGEST_SETTLING (2 * SECOND)
#define NO_TARGET "There are no CPU samples: with kernel.enabled = no, only the processes that are named are sampled."

/* The task's own while it runs. */
struct turn {
    struct task task;
    struct perf *feed;
    struct sampler *sampler;
    struct sampling_plan plan;
    bool has_new_plan, ends_chunk;
    atomic_bool is_hurried; /* The loop may set this meanwhile. */
    int64_t cpu;
};

struct perf {
    struct tracer tracer;
    struct session_host *host;
    struct ring *ring;
    uv_timer_t tick, deadline;
    struct turn *turn;
    bool is_busy, plan_is_stale, has_kept_boot;
    int64_t opened_at;

    /* As of the last turn. */
    struct string_list shortfalls;
    uint64_t samples, lost;
    size_t threads;
    int64_t cpu;

    /* A flush, or the stop. */
    tracer_done *done;
    void *done_context;
    struct string_list *warnings;
    bool turn_serves_flush;
};

static uint32_t wanted_rate(const struct session_plan *plan)
{
    if (!session_needs_samples(plan->needs))
        return 0;
    return plan->needs->sample_rate ? plan->needs->sample_rate : plan->settings->causes.sample_rate;
}

/* With no target named every process is one, and watching a whole machine is the kernel session's right. */
static bool may_sample(const struct session_plan *plan)
{
    return plan->has_targets || plan->settings->kernel.enabled != CHOICE_NO;
}

static void add_to_plan(struct sampling_plan *plan, const struct process_info *process)
{
    if (!process->is_kernel && ARRAY_RESERVE(plan->processes, plan->capacity, plan->count + 1))
        plan->processes[plan->count++] = *process;
}

static void make_plan(struct perf *feed)
{
    const struct session_plan *session = &feed->host->plan;
    struct sampling_plan *plan = &feed->turn->plan;
    uint32_t rate = may_sample(session) ? wanted_rate(session) : 0;
    bool catches_crashes = rate || (may_sample(session) && session->needs->causes & RECORD_BIT(RECORD_OUTPUT));
    feed->turn->has_new_plan = catches_crashes || plan->catches_crashes;
    feed->plan_is_stale = false;
    bool is_for_machine = !session->has_targets && !container_confines_agent();
    *plan =
        (struct sampling_plan){rate, catches_crashes, is_for_machine, plan->processes, 0, plan->capacity, clock_now()};
    size_t position = 0;
    for (const struct process_info *each; catches_crashes && (each = targets_next(feed->host->targets, &position));)
        add_to_plan(plan, each);
}

static int64_t thread_cpu(void)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec;
}

/* At a high rate, handing each drain to and from the loop would cost more than its samples. */
static void keep_draining(struct turn *turn)
{
    uint64_t period = sampler_period_ms(turn->plan.rate);
    for (int64_t end = clock_now() + CHUNK_AGE; period <= LONGEST_NAP_MS && !turn->is_hurried && clock_now() < end;) {
        uv_sleep((unsigned)period);
        sampler_drain(turn->sampler);
    }
}

/* Draining comes first, since a process that has left the plan may have crashed. */
static void take_turn(struct task *task)
{
    struct turn *turn = (struct turn *)task;
    int64_t before = thread_cpu();
    sampler_drain(turn->sampler);
    if (turn->has_new_plan)
        sampler_follow(turn->sampler, &turn->plan);
    else if (!turn->ends_chunk)
        keep_draining(turn);
    if (turn->ends_chunk || !turn->plan.catches_crashes)
        sampler_end_chunk(turn->sampler);
    turn->cpu += thread_cpu() - before;
}

static void free_sampler(struct task *task)
{
    struct turn *turn = (struct turn *)task;
    sampler_free(turn->sampler);
    turn->sampler = NULL;
}

static void free_turn(struct task *task)
{
    free_sampler(task);
    free(((struct turn *)task)->plan.processes);
    free(task);
}

static void store_output(struct perf *feed)
{
    struct sampler_output *output = sampler_output(feed->turn->sampler);
    if (output->chunks.size && !feed->has_kept_boot) {
        struct boot_id boot = boot_id();
        feed->has_kept_boot = ring_keep_replace(feed->ring, SAMPLES_BOOT_KEY, boot.text, strlen(boot.text));
    }
    struct ring_chunk chunk;
    for (size_t at = 0; at < output->chunks.size; at += sizeof chunk + chunk.size) {
        memcpy(&chunk, output->chunks.data + at, sizeof chunk);
        chunk.kind = FEED_PERF;
        chunk.is_routine = true;
        ring_append(feed->ring, &chunk, output->chunks.data + at + sizeof chunk);
    }
    buffer_clear(&output->chunks);
    struct sampling_cost cost;
    for (size_t at = 0; feed->host->note_cost && at < output->costs.size; at += sizeof cost) {
        memcpy(&cost, output->costs.data + at, sizeof cost);
        feed->host->note_cost(feed->host, RECORD_SAMPLES, cost.pid, cost.cpu);
    }
    buffer_clear(&output->costs);
    if (feed->turn->has_new_plan) {
        string_list_free(&feed->shortfalls);
        string_list_merge(&feed->shortfalls, &output->shortfalls);
    }
    feed->turn->has_new_plan = false;
    feed->samples = output->samples;
    feed->lost = output->lost;
    feed->threads = output->threads;
    feed->cpu = feed->turn->cpu;
    if (output->has_loss)
        feed->host->lost(feed->host, &output->loss);
    output->has_loss = false;
}

static void add_shortfalls(const struct perf *feed, struct string_list *sentences)
{
    string_list_merge(sentences, &feed->shortfalls);
    if (!may_sample(&feed->host->plan) && wanted_rate(&feed->host->plan))
        string_list_add_once(sentences, NO_TARGET);
}

static void end_flush(struct perf *feed)
{
    tracer_done *done = feed->done;
    feed->done = NULL;
    feed->turn_serves_flush = false;
    uv_timer_stop(&feed->deadline);
    add_shortfalls(feed, feed->warnings);
    feed->host->record_losses(feed->host);
    done(feed->done_context);
}

static void on_tick(uv_timer_t *timer);

static void schedule(struct perf *feed)
{
    const struct sampling_plan *plan = &feed->turn->plan;
    bool is_urgent = feed->plan_is_stale || (feed->done && !feed->turn_serves_flush);
    feed->turn->is_hurried = is_urgent;
    if (is_urgent)
        uv_timer_start(&feed->tick, on_tick, 0, 0);
    else if (plan->catches_crashes)
        uv_timer_start(&feed->tick, on_tick, clock_milliseconds_to_beat(sampler_period_ms(plan->rate)), 0);
}

static void on_turn_taken(struct task *task)
{
    struct perf *feed = ((struct turn *)task)->feed;
    feed->is_busy = false;
    store_output(feed);
    schedule(feed);
    if (feed->turn_serves_flush)
        end_flush(feed);
}

static void on_tick(uv_timer_t *timer)
{
    struct perf *feed = timer->data;
    struct turn *turn = feed->turn;
    if (feed->is_busy)
        return;
    if (feed->plan_is_stale)
        make_plan(feed);
    int64_t began = sampler_output(turn->sampler)->chunk_began;
    feed->turn_serves_flush = feed->done != NULL;
    turn->ends_chunk = feed->done || (began && clock_now() - began > CHUNK_AGE);
    if (!turn->has_new_plan && !turn->ends_chunk && !sampler_has_records(turn->sampler)) {
        schedule(feed);
        return;
    }
    feed->is_busy = true;
    turn->is_hurried = false;
    turn->task = (struct task){.work = take_turn, .done = on_turn_taken, .free = free_turn};
    task_start(feed->host->loop, &turn->task);
}

static void replan(struct tracer *tracer)
{
    struct perf *feed = (struct perf *)tracer;
    feed->plan_is_stale = true;
    schedule(feed);
}

static bool reconfigure(struct tracer *tracer, struct error *err)
{
    (void)err;
    replan(tracer);
    return true;
}

static void on_target_changed(struct tracer *tracer, const struct process_info *process)
{
    (void)process;
    replan(tracer);
}

static bool is_settled(struct tracer *tracer)
{
    const struct perf *feed = (struct perf *)tracer;
    return !(feed->plan_is_stale || feed->turn->has_new_plan) || clock_now() - feed->opened_at > LONGEST_SETTLING;
}

static void add_status(struct tracer *tracer, struct session_status *status)
{
    const struct perf *feed = (struct perf *)tracer;
    status->coverage[SESSION_USER].lost[LOSS_KERNEL] += feed->lost;
    add_shortfalls(feed, &status->notes);
    if (feed->turn->plan.rate || feed->samples)
        json_object_set_new(status->details, "samples",
                            json_pack("{sI sI sI sI sI}", "rate", (json_int_t)feed->turn->plan.rate, "taken",
                                      (json_int_t)feed->samples, "lost", (json_int_t)feed->lost, "threads",
                                      (json_int_t)feed->threads, "cpu", (json_int_t)feed->cpu));
}

static void on_flush_timed_out(uv_timer_t *timer)
{
    struct perf *feed = timer->data;
    string_list_add(feed->warnings,
                    "The newest CPU samples are missing: reading a target's files did not end in time.");
    end_flush(feed);
}

static void flush(struct tracer *tracer, struct string_list *warnings, tracer_done *done, void *context)
{
    struct perf *feed = (struct perf *)tracer;
    feed->done = done;
    feed->done_context = context;
    feed->warnings = warnings;
    if (!feed->is_busy && !feed->turn->plan.catches_crashes) {
        end_flush(feed);
        return;
    }
    int64_t timeout = feed->host->plan.settings->snapshots.timeout;
    uv_timer_start(&feed->deadline, on_flush_timed_out, (uint64_t)(timeout / MILLISECOND), 0);
    schedule(feed);
}

static void finish_stop(uv_handle_t *handle)
{
    struct perf *feed = handle->data;
    tracer_done *done = feed->done;
    void *context = feed->done_context;
    string_list_free(&feed->shortfalls);
    free(feed);
    done(context);
}

static void close_deadline(uv_handle_t *handle)
{
    uv_close((uv_handle_t *)&((struct perf *)handle->data)->deadline, finish_stop);
}

static void on_stop_timed_out(uv_timer_t *timer)
{
    struct perf *feed = timer->data;
    task_abandon(&feed->turn->task);
    uv_close((uv_handle_t *)&feed->tick, close_deadline);
}

static void on_sampler_freed(struct task *task)
{
    struct perf *feed = ((struct turn *)task)->feed;
    free_turn(task);
    uv_timer_stop(&feed->deadline);
    uv_close((uv_handle_t *)&feed->tick, close_deadline);
}

/* Closing a tracepoint's last event waits for every CPU. */
static void start_freeing(struct task *task)
{
    struct perf *feed = ((struct turn *)task)->feed;
    *task = (struct task){.work = free_sampler, .done = on_sampler_freed, .free = free_turn};
    task_start(feed->host->loop, task);
}

static void stop(struct tracer *tracer, tracer_done *done, void *context)
{
    struct perf *feed = (struct perf *)tracer;
    feed->done = done;
    feed->done_context = context;
    feed->turn->is_hurried = true;
    uv_timer_stop(&feed->tick);
    int64_t timeout = feed->host->plan.settings->snapshots.timeout;
    uv_timer_start(&feed->deadline, on_stop_timed_out, (uint64_t)(timeout / MILLISECOND), 0);
    if (feed->is_busy)
        feed->turn->task.done = start_freeing;
    else if (feed->turn->plan.catches_crashes)
        start_freeing(&feed->turn->task);
    else
        on_sampler_freed(&feed->turn->task);
}

static const struct tracer_ops operations = {
    .reconfigure = reconfigure,
    .target_added = on_target_changed,
    .target_removed = on_target_changed,
    .is_settled = is_settled,
    .status = add_status,
    .stop = stop,
};

static bool open_feed(struct session_host *host, struct ring *ring, struct tracer **out, struct error *err)
{
    struct perf *feed = calloc(1, sizeof *feed);
    struct turn *turn = calloc(1, sizeof *turn);
    if (!feed || !turn || !(turn->sampler = sampler_create())) {
        free(feed);
        free(turn);
        return error_no_memory(err);
    }
    *feed =
        (struct perf){.tracer.ops = &operations, .host = host, .ring = ring, .turn = turn, .opened_at = clock_now()};
    turn->feed = feed;
    uv_timer_init(host->loop, &feed->tick);
    uv_timer_init(host->loop, &feed->deadline);
    feed->tick.data = feed->deadline.data = feed;
    /* COMMAND is still held, and may crash as soon as it is let go. */
    struct process_info command;
    make_plan(feed);
    if (host->command && !turn->plan.count && process_describe(command_pid(host->command), &command))
        add_to_plan(&turn->plan, &command);
    take_turn(&turn->task);
    store_output(feed);
    schedule(feed);
    *out = &feed->tracer;
    return true;
}

const struct feed_type perf_feed = {
    .name = "CPU sample", .kind = FEED_PERF, .open = open_feed, .flush = flush, .write_logs = samples_log_write};
