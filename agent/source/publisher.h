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
void publisher_send_sample(struct publisher *publisher, const struct metric_need *metric, double value, uint32_t pid,
                           const char *process);
