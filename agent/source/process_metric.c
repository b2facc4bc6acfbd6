/* process.cpu, process.memory, process.threads and process.handles, for each target. */
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "source/gauges.h"
#include "source/probes.h"

#include <math.h>
#include <stdlib.h>

#define QUOTA_LASTS (5 * SECOND)

struct sampled {
    struct process_info process;
    uint64_t round;
    int64_t cpu, measured; /* At the sample before; measured is 0 before the first. */
    int64_t quota_read;
    double quota;
    double value; /* NAN when this round has none. */
};

struct process_metric {
    struct probe probe;
    struct publisher *publisher;
    struct metric_need metric;
    struct id_map processes;
    uint64_t round;
};

static bool drop_if_ended(void *value, void *context)
{
    struct sampled *sampled = value;
    if (sampled->round == ((const struct process_metric *)context)->round)
        return false;
    free(sampled);
    return true;
}

static void list_targets(struct probe *probe)
{
    struct process_metric *metric = (struct process_metric *)probe;
    metric->round++;
    size_t position = 0;
    for (const struct process_info *target; (target = targets_next(metric->publisher->host.targets, &position));) {
        struct sampled *sampled = id_map_get(&metric->processes, target->pid);
        if (!sampled &&
            (!(sampled = calloc(1, sizeof *sampled)) || !id_map_put(&metric->processes, target->pid, sampled))) {
            free(sampled);
            metric->publisher->failures++;
            continue;
        }
        if (sampled->process.start_stamp != target->start_stamp)
            *sampled = (struct sampled){0};
        sampled->process = *target;
        sampled->round = metric->round;
    }
    id_map_sweep(&metric->processes, drop_if_ended, metric);
}

static double share_of_quota(struct sampled *sampled, int64_t cpu)
{
    int64_t now = clock_now(), elapsed = now - sampled->measured, used = cpu - sampled->cpu;
    bool is_first = !sampled->measured;
    sampled->measured = now;
    sampled->cpu = cpu;
    if (is_first || elapsed <= 0 || used < 0)
        return NAN;
    if (!used)
        return 0;
    if (now - sampled->quota_read > QUOTA_LASTS) {
        sampled->quota = gauge_cpu_quota(sampled->process.pid);
        sampled->quota_read = now;
    }
    return round(1000 * (double)used / (double)elapsed / sampled->quota) / 10;
}

static double measure(const char *name, struct sampled *sampled)
{
    struct process_usage usage;
    bool is_cpu = text_same(name, "process.cpu"), is_memory = text_same(name, "process.memory");
    if (!(is_cpu || is_memory ? process_measure_quickly : process_measure)(sampled->process.pid, &usage))
        return NAN;
    if (is_cpu)
        return share_of_quota(sampled, usage.cpu);
    if (text_same(name, "process.threads"))
        return usage.threads;
    /* Zero means that the process has ended, or that the agent may not look. */
    double value = is_memory ? (double)usage.memory : usage.handles;
    return value > 0 ? value : NAN;
}

static void collect(struct probe *probe)
{
    struct process_metric *metric = (struct process_metric *)probe;
    size_t position = 0;
    for (struct sampled *sampled; (sampled = id_map_next(&metric->processes, &position, NULL));)
        sampled->value = measure(metric->metric.name, sampled);
}

static void deliver(struct probe *probe, struct string_list *problems, struct string_list *notes)
{
    (void)problems;
    (void)notes;
    struct process_metric *metric = (struct process_metric *)probe;
    size_t position = 0;
    for (const struct sampled *sampled; (sampled = id_map_next(&metric->processes, &position, NULL));) {
        /* A sample after the process's exit would bring its key back to life in the rules. */
        if (!isnan(sampled->value) && targets_find(metric->publisher->host.targets, sampled->process.pid))
            publisher_send_sample(metric->publisher, &metric->metric, sampled->value, sampled->process.pid,
                                  sampled->process.name);
    }
}

static void free_process_metric(struct probe *probe)
{
    struct process_metric *metric = (struct process_metric *)probe;
    id_map_free(&metric->processes, free);
    free(metric->metric.name);
    free(metric);
}

struct probe *process_metric_probe(struct publisher *publisher, const struct metric_need *need)
{
    struct process_metric *metric = calloc(1, sizeof *metric);
    if (!metric || !(metric->metric.name = text_copy(need->name))) {
        free(metric);
        return NULL;
    }
    metric->probe = (struct probe){need->every, list_targets, collect, deliver, free_process_metric};
    metric->publisher = publisher;
    metric->metric.every = need->every;
    return &metric->probe;
}
