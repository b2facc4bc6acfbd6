/* history.h: what a ring holds, kept for each segment and not each chunk, so that its memory is fixed. */
#pragma once
#include "ring/layout.h"

/* A place between two chunks. */
struct ring_point {
    uint64_t position, sequence; /* Those of the chunk after it. */
    uint64_t events;             /* In all chunks before it. */
    uint64_t full_position;      /* Where it would be if no chunk were compressed. Eviction goes by this. */
};

struct history_segment {
    struct ring_point start; /* Of the first chunk that begins in it. */
    int64_t first, last;
};

struct history {
    uint64_t capacity;
    struct ring_point head;
    int64_t started, evicted_until, last;
    size_t oldest, count;
    struct history_segment segments[RING_SEGMENTS + 1];
};

void history_start(struct history *history, const struct ring_header *header);
/* Makes room for the chunk as it is stored, numbers it and returns its frame. */
struct frame history_add(struct history *history, struct ring_chunk *chunk, uint32_t full_size);
/* Numbers a chunk that is dropped. */
void history_skip(struct history *history, struct ring_chunk *chunk);
struct ring_point history_tail(const struct history *history);
bool history_has_wrapped(const struct history *history);
int64_t history_complete_from(const struct history *history);

/* No chunk that begins before this position is held once the stream has reached `head`. */
uint64_t history_horizon(uint64_t capacity, uint64_t head);
/* So many of the newest bytes, before compression, are always held. */
uint64_t history_least_held(uint64_t capacity);
/* When a log that has wrapped is complete from, given the first event of the oldest chunk that it still has. */
int64_t history_wrap_time(int64_t started, int64_t evicted_until, int64_t oldest_event);
