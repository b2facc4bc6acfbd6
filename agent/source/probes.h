/* probes.h: the things that are polled. Each constructor returns NULL when out of memory. */
#pragma once
#include "source/poller.h"
#include "source/publisher.h"

/* These two take one or more metrics of the same period. What goes wrong with one that no rule reads is a note. */
struct probe *process_metrics_probe(struct publisher *publisher, const struct metric_need *metrics, size_t count);
struct probe *host_metrics_probe(struct publisher *publisher, const struct metric_need *metrics, size_t count);
struct probe *tail_probe(struct publisher *publisher, const char *glob);

/* Those that only this platform has: Windows' performance counters and Event Log. Rules ask for them nowhere else. */
struct platform_probes {
    struct probe *(*perf_counter)(struct publisher *publisher, const struct metric_need *metric);
    struct probe *(*event_log)(struct publisher *publisher, const char *log);
};
extern const struct platform_probes platform_probes;
