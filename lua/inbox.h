/* inbox.h: the events that a worker has received and not yet run, in time order; ties keep their order of arrival.
 * Streams arrive as long ascending runs, so only the runs are kept in a heap. A zeroed inbox is empty. */
#pragma once
#include "event/schema.h"

struct held_event {
    struct held_event *next; /* In its run. */
    int64_t time;
    uint64_t arrival;
    struct schema *schema;
    uint32_t size;
    uint32_t offset; /* In its block. */
    uint8_t body[];
};

struct inbox {
    struct held_event **runs;
    size_t run_count, run_capacity;
    struct held_event *last; /* The end of the newest run, while it is held. */
    uint64_t arrivals;
    struct inbox_block *filling, *spare;
    size_t spare_count;
    /* An event later than this may stay long, so it does not share a block, which it would keep from being freed. */
    int64_t horizon;
};

/* Copies the body and retains the schema. False when out of memory. */
bool inbox_add(struct inbox *inbox, int64_t time, struct schema *schema, const uint8_t *body, size_t size);
/* Frees the earliest event, which must exist. */
void inbox_drop_first(struct inbox *inbox);
void inbox_free(struct inbox *inbox);

static inline const struct held_event *inbox_first(const struct inbox *inbox)
{
    return inbox->run_count ? inbox->runs[0] : NULL;
}
