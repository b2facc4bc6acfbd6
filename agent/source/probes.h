/* probes.h: the things that are polled. Each constructor returns NULL when out of memory. */
#pragma once
#include "source/poller.h"
#include "source/publisher.h"

struct probe *process_metric_probe(struct publisher *publisher, const struct metric_need *need);
struct probe *host_metric_probe(struct publisher *publisher, const struct metric_need *metric);
struct probe *tail_probe(struct publisher *publisher, const char *glob);

/* Those that only this platform has: Windows' performance counters and Event Log. Rules ask for them nowhere else. */
struct platform_probes {
    struct probe *(*perf_counter)(struct publisher *publisher, const struct metric_need *metric);
    struct probe *(*event_log)(struct publisher *publisher, const char *log);
};
extern const struct platform_probes platform_probes;
