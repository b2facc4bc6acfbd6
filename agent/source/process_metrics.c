/* The metrics named process.*, for each target. */
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "source/gauges.h"
#include "source/probes.h"

#include <math.h>
#include <stdlib.h>

#define LIMIT_LASTS (5 * SECOND)
#define LIMIT_LASTS_AT_REST MINUTE
/* A process that has used under a hundredth of a core is not worth reading thread by thread. */
#define IDLE_FRACTION 100
#define WORTH_THROTTLING (5 * MILLISECOND) /* Of CPU. Finding a control group costs more than all the rest. */

struct thread_time {
    uint32_t tid;
    int64_t cpu;
};

struct thread_times {
    struct thread_time *items; /* By tid. */
    size_t count, capacity;
};

/* One metric of one process. */
struct sampled {
    uint32_t pid;
    bool is_at_rest;         /* One of a whole machine's processes, which has not run since the round before. */
    int64_t total, measured; /* At the sample before; measured is 0 before the first. */
    int64_t limit_read;
    int64_t cpu_when_read; /* The process's, when its threads or its throttling were last read. */
    struct thread_times threads;
    struct sample sample; /* Its value is NAN when this round has none, and its limit lasts. */
    char *fault;          /* Why there is no value, or no true limit. */
};

/* Returns the value, or NAN. */
typedef double measurer(struct sampled *sampled, const struct process_usage *usage);

struct series {
    struct metric_need metric;
    measurer *measure;
};

struct measured_process {
    struct process_info info;
    uint64_t round;
    int64_t cpu; /* In the round before. */
    size_t count;
    struct sampled metrics[]; /* One for each series. */
};

struct process_metrics {
    struct probe probe;
    struct publisher *publisher;
    struct id_map processes;
    uint64_t round;
    bool has_targets;
    size_t count;
    struct series series[];
};

static void free_process(void *value)
{
    struct measured_process *process = value;
    for (size_t i = 0; process && i < process->count; i++) {
        free(process->metrics[i].threads.items);
        free(process->metrics[i].fault);
    }
    free(process);
}

static bool drop_if_ended(void *value, void *context)
{
    struct measured_process *process = value;
    if (process->round == ((const struct process_metrics *)context)->round)
        return false;
    free_process(process);
    return true;
}

static void list_targets(struct probe *probe)
{
    struct process_metrics *all = (struct process_metrics *)probe;
    all->round++;
    size_t position = 0;
    for (const struct process_info *target; (target = targets_next(all->publisher->host.targets, &position));) {
        struct measured_process *process = id_map_get(&all->processes, target->pid);
        if (process && process->info.start_stamp != target->start_stamp) {
            free_process(id_map_remove(&all->processes, target->pid));
            process = NULL;
        }
        if (!process && (!(process = calloc(1, sizeof *process + all->count * sizeof *process->metrics)) ||
                         !id_map_put(&all->processes, target->pid, process))) {
            free(process);
            all->publisher->failures++;
            continue;
        }
        process->info = *target;
        process->round = all->round;
        process->count = all->count;
    }
    id_map_sweep(&all->processes, drop_if_ended, all);
}

static bool note_outcome(struct sampled *sampled, bool ok, const struct error *err)
{
    free(sampled->fault);
    sampled->fault = ok ? NULL : text_copy(err->message);
    return ok;
}

static bool limit_is_stale(struct sampled *sampled)
{
    bool is_stale = clock_now() - sampled->limit_read > (sampled->is_at_rest ? LIMIT_LASTS_AT_REST : LIMIT_LASTS);
    if (is_stale)
        sampled->limit_read = clock_now();
    return is_stale;
}

/* How fast a running total of time has grown since the sample before: 1 is as fast as the clock. */
static double pace_of(struct sampled *sampled, int64_t total)
{
    int64_t now = clock_now(), elapsed = now - sampled->measured, growth = total - sampled->total;
    bool is_first = !sampled->measured;
    sampled->measured = now;
    sampled->total = total;
    return is_first || elapsed <= 0 || growth < 0 ? NAN : (double)growth / (double)elapsed;
}

static double as_percent(double share)
{
    return round(1000 * share) / 10;
}

static double measure_cpu(struct sampled *sampled, const struct process_usage *usage)
{
    struct error err;
    double cores = pace_of(sampled, usage->cpu);
    if (!(cores > 0))
        return cores;
    if (limit_is_stale(sampled))
        note_outcome(sampled, gauge_cpu_quota(sampled->pid, &sampled->sample.limit, &err), &err);
    return as_percent(cores / sampled->sample.limit);
}

static double measure_throttling(struct sampled *sampled, const struct process_usage *usage)
{
    struct error err;
    int64_t throttled;
    if (sampled->measured && usage->cpu - sampled->cpu_when_read < WORTH_THROTTLING)
        return 0;
    sampled->cpu_when_read = usage->cpu;
    if (!note_outcome(sampled, gauge_throttled_time(sampled->pid, &throttled, &err), &err))
        return NAN;
    double share = pace_of(sampled, throttled);
    return share > 1 ? 100 : as_percent(share);
}

static double measure_memory(struct sampled *sampled, const struct process_usage *usage)
{
    struct error err;
    if (!usage->memory) /* It has ended, or is the kernel's. */
        return NAN;
    if (limit_is_stale(sampled))
        note_outcome(sampled, gauge_memory_limit(sampled->pid, &sampled->sample.limit, &err), &err);
    return (double)usage->memory;
}

static double count_threads(struct sampled *sampled, const struct process_usage *usage)
{
    (void)sampled;
    return usage->threads;
}

static double count_handles(struct sampled *sampled, const struct process_usage *usage)
{
    struct error err;
    note_outcome(sampled, usage->handles || !usage->memory || gauge_may_count_handles(sampled->pid, &err), &err);
    return usage->handles ? (double)usage->handles : NAN;
}

static void add_thread(void *context, uint32_t tid, int64_t cpu)
{
    struct thread_times *threads = context;
    if (ARRAY_RESERVE(threads->items, threads->capacity, threads->count + 1))
        threads->items[threads->count++] = (struct thread_time){tid, cpu};
}

static int compare_tids(const void *left, const void *right)
{
    uint32_t a = ((const struct thread_time *)left)->tid, b = ((const struct thread_time *)right)->tid;
    return (a > b) - (a < b);
}

/* The thread that has gained most, with its gain. One that is new has gained all that it has. */
static struct thread_time find_busiest(const struct thread_times *before, const struct thread_times *now)
{
    struct thread_time busiest = {EVENT_NO_ID, 0};
    for (size_t i = 0; before->count && i < now->count; i++) {
        const struct thread_time *each = &now->items[i];
        const struct thread_time *known = bsearch(each, before->items, before->count, sizeof *each, compare_tids);
        int64_t gain = each->cpu - (known && known->cpu <= each->cpu ? known->cpu : 0);
        if (gain > busiest.cpu)
            busiest = (struct thread_time){each->tid, gain};
    }
    return busiest;
}

static double measure_busiest_thread(struct sampled *sampled, const struct process_usage *usage)
{
    int64_t elapsed = clock_now() - sampled->measured;
    double cores = pace_of(sampled, usage->cpu);
    if (sampled->threads.count && usage->cpu - sampled->cpu_when_read < elapsed / IDLE_FRACTION)
        return as_percent(cores);
    struct error err;
    struct thread_times now = {0};
    sampled->cpu_when_read = usage->cpu;
    note_outcome(sampled, gauge_each_thread(sampled->pid, add_thread, &now, &err), &err);
    if (now.count)
        qsort(now.items, now.count, sizeof *now.items, compare_tids);
    struct thread_time busiest = find_busiest(&sampled->threads, &now);
    bool is_known = sampled->threads.count && now.count && !isnan(cores);
    free(sampled->threads.items);
    sampled->threads = now;
    sampled->sample.tid = busiest.tid;
    return is_known ? as_percent(fmin(1, (double)busiest.cpu / (double)elapsed)) : NAN;
}

static void measure_process(const struct process_metrics *all, struct measured_process *process)
{
    struct process_usage usage;
    bool is_there = process_measure_quickly(process->info.pid, &usage);
    bool is_at_rest = is_there && !all->has_targets && usage.cpu == process->cpu;
    process->cpu = is_there ? usage.cpu : 0;
    for (size_t i = 0; i < all->count; i++) {
        measurer *measure = all->series[i].measure;
        if (is_there && (measure == count_threads ? !usage.threads : measure == count_handles && !usage.handles))
            is_there = process_measure(process->info.pid, &usage);
        struct sampled *sampled = &process->metrics[i];
        sampled->pid = process->info.pid;
        sampled->is_at_rest = is_at_rest;
        sampled->sample.tid = EVENT_NO_ID;
        sampled->sample.value = is_there ? measure(sampled, &usage) : NAN;
    }
}

static void collect(struct probe *probe)
{
    struct process_metrics *all = (struct process_metrics *)probe;
    size_t position = 0;
    for (struct measured_process *process; (process = id_map_next(&all->processes, &position, NULL));)
        measure_process(all, process);
}

static void deliver_series(const struct process_metrics *all, size_t index, struct string_list *sentences)
{
    const struct metric_need *metric = &all->series[index].metric;
    const struct measured_process *faulty = NULL;
    size_t position = 0, fault_count = 0;
    for (const struct measured_process *process; (process = id_map_next(&all->processes, &position, NULL));) {
        const struct sampled *sampled = &process->metrics[index];
        /* A sample after the process's exit would bring its key back to life in the rules. */
        if (!targets_find(all->publisher->host.targets, process->info.pid))
            continue;
        /* Most of a machine's processes are at rest, and their metrics would fill the ring in minutes. */
        if (!isnan(sampled->sample.value) && (metric->tapped || !sampled->is_at_rest))
            publisher_send_sample(all->publisher, metric, &sampled->sample, &process->info);
        if (sampled->fault && !fault_count++)
            faulty = process;
    }
    if (faulty)
        string_list_addf(sentences, "%s of %s (pid %u)%s %s: %s.", metric->name, faulty->info.name,
                         (unsigned)faulty->info.pid, fault_count > 1 ? " and of others" : "",
                         isnan(faulty->metrics[index].sample.value)
                             ? "cannot be measured"
                             : "is measured against the whole machine, not its own limit",
                         faulty->metrics[index].fault);
}

/* With no target named, some processes are always out of reach. */
static void deliver(struct probe *probe, struct string_list *problems, struct string_list *notes)
{
    const struct process_metrics *all = (struct process_metrics *)probe;
    for (size_t i = 0; i < all->count; i++)
        deliver_series(all, i, all->has_targets && all->series[i].metric.tapped ? problems : notes);
}

static void free_process_metrics(struct probe *probe)
{
    struct process_metrics *all = (struct process_metrics *)probe;
    id_map_free(&all->processes, free_process);
    for (size_t i = 0; i < all->count; i++)
        free(all->series[i].metric.name);
    free(all);
}

static measurer *measurer_of(const char *name)
{
    static const struct {
        const char *name;
        measurer *measure;
    } measurers[] = {
        {"process.cpu", measure_cpu},       {"process.throttled", measure_throttling},
        {"process.memory", measure_memory}, {"process.busiest_thread", measure_busiest_thread},
        {"process.threads", count_threads}, {"process.handles", count_handles},
    };
    for (size_t i = 0; i < COUNT_OF(measurers); i++)
        if (text_same(name, measurers[i].name))
            return measurers[i].measure;
    return NULL;
}

struct probe *process_metrics_probe(struct publisher *publisher, const struct metric_need *metrics, size_t count)
{
    struct process_metrics *all = calloc(1, sizeof *all + count * sizeof *all->series);
    if (!all)
        return NULL;
    all->probe = (struct probe){metrics->every, list_targets, collect, deliver, free_process_metrics};
    all->publisher = publisher;
    all->has_targets = !targets_are_everyone(publisher->host.targets);
    all->count = count;
    for (size_t i = 0; i < count; i++) {
        all->series[i] = (struct series){{text_copy(metrics[i].name), metrics[i].every, metrics[i].tapped},
                                         measurer_of(metrics[i].name)};
        if (!all->series[i].metric.name || !all->series[i].measure) {
            free_process_metrics(&all->probe);
            return NULL;
        }
    }
    return &all->probe;
}
