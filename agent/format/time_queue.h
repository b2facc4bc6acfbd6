/* time_queue.h: a priority queue that gives the earliest entry first. A zeroed queue is empty. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct timed_entry {
    int64_t time;
    uint64_t order; /* Among equal times, the lowest comes first. */
    uint64_t payload;
};

struct time_queue {
    struct timed_entry *entries; /* The first is the earliest. */
    size_t count, capacity;
};

bool time_queue_push(struct time_queue *queue, struct timed_entry entry); /* False when out of memory. */
/* These two need a queue that is not empty. */
struct timed_entry time_queue_pop(struct time_queue *queue);
void time_queue_retime_first(struct time_queue *queue, int64_t time);
void time_queue_free(struct time_queue *queue); /* Leaves it empty and usable. */
