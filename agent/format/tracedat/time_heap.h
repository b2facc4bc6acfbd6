/* time_heap.h: which of several streams has the earliest next record. Ties go to the lower stream number. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct time_heap_entry {
    uint64_t time;
    uint32_t stream;
};

/* The caller provides an entry for each stream. entries[0] is the earliest. */
struct time_heap {
    struct time_heap_entry *entries;
    size_t count;
};

void time_heap_push(struct time_heap *heap, uint32_t stream, uint64_t time);
void time_heap_pop(struct time_heap *heap);
/* Gives the earliest stream its next time. */
void time_heap_advance(struct time_heap *heap, uint64_t time);
/* The earliest time among the other streams, or UINT64_MAX. */
uint64_t time_heap_runner_up(const struct time_heap *heap);
