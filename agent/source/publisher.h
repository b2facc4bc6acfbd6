/* publisher.h: how the parts of this folder make their events. Use from the loop's thread. */
#pragma once
#include "event/builder.h"
#include "source/sources.h"

struct publisher {
    struct sources_host host;
    struct event_builder builder;
    uint64_t failures; /* Events that there was no memory for. */
};

/* Sends what is in the builder, as of now. pid may be EVENT_NO_ID, and process NULL or empty. */
void publisher_send(struct publisher *publisher, uint32_t pid, const char *process);

struct sample {
    double value;
    double limit; /* What the value could reach, or for a CPU's percentage the CPUs that make 100. 0 for none. */
    uint32_t tid; /* Counts only with a process. */
};
/* `process` is NULL for a metric of the host. */
void publisher_send_sample(struct publisher *publisher, const struct metric_need *metric, const struct sample *sample,
                           const struct process_info *process);
