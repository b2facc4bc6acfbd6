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
/* A process that has used under a hundredth of a core is not worth reading thread by thread. */
#define IDLE_FRACTION 100

struct thread_time {
    uint32_t tid;
    int64_t cpu;
};

struct thread_times {
    struct thread_time *items; /* By tid. */
    size_t count, capacity;
};

struct sampled {
    struct process_info process;
    uint64_t round;
    int64_t total, measured; /* At the sample before; measured is 0 before the first. */
    int64_t limit_read;
    int64_t cpu_when_read; /* The process's, when its threads or its throttling were last read. */
    struct thread_times threads;
    struct sample sample; /* Its value is NAN when this round has none, and its limit lasts. */
    char *fault;          /* Why there is no value, or no true limit. */
};

/* Returns the value, or NAN. */
typedef double measurer(struct sampled *sampled, const struct process_usage *usage);

struct process_metric {
    struct probe probe;
    struct publisher *publisher;
    struct metric_need metric;
    measurer *measure;
    struct id_map processes;
    uint64_t round;
};

static void free_sampled(void *value)
{
    struct sampled *sampled = value;
    if (sampled) {
        free(sampled->threads.items);
        free(sampled->fault);
    }
    free(sampled);
}

static bool drop_if_ended(void *value, void *context)
{
    struct sampled *sampled = value;
    if (sampled->round == ((const struct process_metric *)context)->round)
        return false;
    free_sampled(sampled);
    return true;
}

static void list_targets(struct probe *probe)
{
    struct process_metric *metric = (struct process_metric *)probe;
    metric->round++;
    size_t position = 0;
    for (const struct process_info *target; (target = targets_next(metric->publisher->host.targets, &position));) {
        struct sampled *sampled = id_map_get(&metric->processes, target->pid);
        if (sampled && sampled->process.start_stamp != target->start_stamp) {
            free_sampled(id_map_remove(&metric->processes, target->pid));
            sampled = NULL;
        }
        if (!sampled &&
            (!(sampled = calloc(1, sizeof *sampled)) || !id_map_put(&metric->processes, target->pid, sampled))) {
            free(sampled);
            metric->publisher->failures++;
            continue;
        }
        sampled->process = *target;
        sampled->round = metric->round;
    }
    id_map_sweep(&metric->processes, drop_if_ended, metric);
}

static bool note_outcome(struct sampled *sampled, bool ok, const struct error *err)
{
    free(sampled->fault);
    sampled->fault = ok ? NULL : text_copy(err->message);
    return ok;
}

static bool limit_is_stale(struct sampled *sampled)
{
    bool is_stale = clock_now() - sampled->limit_read > LIMIT_LASTS;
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
        note_outcome(sampled, gauge_cpu_quota(sampled->process.pid, &sampled->sample.limit, &err), &err);
    return as_percent(cores / sampled->sample.limit);
}

static double measure_throttling(struct sampled *sampled, const struct process_usage *usage)
{
    struct error err;
    int64_t throttled;
    if (sampled->measured && usage->cpu == sampled->cpu_when_read)
        return 0;
    sampled->cpu_when_read = usage->cpu;
    if (!note_outcome(sampled, gauge_throttled_time(sampled->process.pid, &throttled, &err), &err))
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
        note_outcome(sampled, gauge_memory_limit(sampled->process.pid, &sampled->sample.limit, &err), &err);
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
    note_outcome(sampled, usage->handles || !usage->memory || gauge_may_count_handles(sampled->process.pid, &err),
                 &err);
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
    note_outcome(sampled, gauge_each_thread(sampled->process.pid, add_thread, &now, &err), &err);
    if (now.count)
        qsort(now.items, now.count, sizeof *now.items, compare_tids);
    struct thread_time busiest = find_busiest(&sampled->threads, &now);
    bool is_known = sampled->threads.count && now.count && !isnan(cores);
    free(sampled->threads.items);
    sampled->threads = now;
    sampled->sample.tid = busiest.tid;
    return is_known ? as_percent(fmin(1, (double)busiest.cpu / (double)elapsed)) : NAN;
}

static void collect(struct probe *probe)
{
    struct process_metric *metric = (struct process_metric *)probe;
    size_t position = 0;
    for (struct sampled *sampled; (sampled = id_map_next(&metric->processes, &position, NULL));) {
        struct process_usage usage;
        bool is_there = process_measure_quickly(sampled->process.pid, &usage);
        if (is_there &&
            (metric->measure == count_threads ? !usage.threads : metric->measure == count_handles && !usage.handles))
            is_there = process_measure(sampled->process.pid, &usage);
        sampled->sample.tid = EVENT_NO_ID;
        sampled->sample.value = is_there ? metric->measure(sampled, &usage) : NAN;
    }
}

static void deliver(struct probe *probe, struct string_list *problems, struct string_list *notes)
{
    struct process_metric *metric = (struct process_metric *)probe;
    const struct targets *targets = metric->publisher->host.targets;
    const struct sampled *faulty = NULL;
    size_t position = 0, fault_count = 0;
    for (const struct sampled *sampled; (sampled = id_map_next(&metric->processes, &position, NULL));) {
        /* A sample after the process's exit would bring its key back to life in the rules. */
        if (!targets_find(targets, sampled->process.pid))
            continue;
        if (!isnan(sampled->sample.value))
            publisher_send_sample(metric->publisher, &metric->metric, &sampled->sample, &sampled->process);
        if (sampled->fault && !fault_count++)
            faulty = sampled;
    }
    /* With no target named, some processes are always out of reach. */
    if (faulty)
        string_list_addf(targets_are_everyone(targets) ? notes : problems, "%s of %s (pid %u)%s %s: %s.",
                         metric->metric.name, faulty->process.name, (unsigned)faulty->process.pid,
                         fault_count > 1 ? " and of others" : "",
                         isnan(faulty->sample.value) ? "cannot be measured"
                                                     : "is measured against the whole machine, not its own limit",
                         faulty->fault);
}

static void free_process_metric(struct probe *probe)
{
    struct process_metric *metric = (struct process_metric *)probe;
    id_map_free(&metric->processes, free_sampled);
    free(metric->metric.name);
    free(metric);
}

struct probe *process_metric_probe(struct publisher *publisher, const struct metric_need *need)
{
    static const struct {
        const char *name;
        measurer *measure;
    } measurers[] = {
        {"process.cpu", measure_cpu},       {"process.throttled", measure_throttling},
        {"process.memory", measure_memory}, {"process.busiest_thread", measure_busiest_thread},
        {"process.threads", count_threads}, {"process.handles", count_handles},
    };
    struct process_metric *metric = calloc(1, sizeof *metric);
    for (size_t i = 0; metric && i < COUNT_OF(measurers); i++)
        if (text_same(need->name, measurers[i].name))
            metric->measure = measurers[i].measure;
    if (!metric || !metric->measure || !(metric->metric.name = text_copy(need->name))) {
        free(metric);
        return NULL;
    }
    metric->probe = (struct probe){need->every, list_targets, collect, deliver, free_process_metric};
    metric->publisher = publisher;
    metric->metric.every = need->every;
    return &metric->probe;
}
