/* probes.h: the probes that only Windows has. */
#pragma once
#include "source/probes.h"

struct probe *perf_counter_probe(struct publisher *publisher, const struct metric_need *metric);
struct probe *event_log_probe(struct publisher *publisher, const char *name);
