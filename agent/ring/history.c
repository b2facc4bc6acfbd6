#include "ring/history.h"
#include "base/array.h"
#include "base/timestamp.h"

void history_start(struct history *history, const struct ring_header *header)
{
    history->capacity = header->capacity;
    history->head = (struct ring_point){.position = header->capacity, .sequence = 1, .full_position = header->capacity};
    history->started = header->started;
}

uint64_t history_horizon(uint64_t capacity, uint64_t head)
{
    uint64_t segment = capacity / RING_SEGMENTS;
    return GREATER(capacity, (head - capacity + segment - 1) / segment * segment);
}

uint64_t history_least_held(uint64_t capacity)
{
    return capacity - capacity / RING_SEGMENTS;
}

static void evict(struct history *history, uint64_t horizon)
{
    while (history->count && history->segments[history->oldest].start.full_position < horizon) {
        history->evicted_until = GREATER(history->evicted_until, history->segments[history->oldest].last);
        history->oldest = (history->oldest + 1) % COUNT_OF(history->segments);
        history->count--;
    }
}

static struct history_segment *segment_at(struct history *history, size_t index)
{
    return &history->segments[(history->oldest + index) % COUNT_OF(history->segments)];
}

static struct history_segment *segment_at_head(struct history *history)
{
    uint64_t size = history->capacity / RING_SEGMENTS;
    if (!history->count ||
        segment_at(history, history->count - 1)->start.full_position / size != history->head.full_position / size)
        *segment_at(history, history->count++) = (struct history_segment){.start = history->head};
    return segment_at(history, history->count - 1);
}

void history_skip(struct history *history, struct ring_chunk *chunk)
{
    chunk->sequence = history->head.sequence++;
    history->head.events += chunk->events;
}

struct frame history_add(struct history *history, struct ring_chunk *chunk, uint32_t full_size)
{
    struct ring_point start = history->head;
    uint64_t end = start.full_position + frame_length(full_size);
    evict(history, history_horizon(history->capacity, end));

    struct history_segment *segment = segment_at_head(history);
    if (!segment->first)
        segment->first = chunk->first;
    segment->last = GREATER(segment->last, chunk->last);
    history->last = GREATER(history->last, chunk->last);
    history_skip(history, chunk);
    history->head.position += frame_length(chunk->size);
    history->head.full_position = end;
    return (struct frame){*chunk, start.position, start.events, history->evicted_until};
}

struct ring_point history_tail(const struct history *history)
{
    return history->count ? history->segments[history->oldest].start : history->head;
}

bool history_has_wrapped(const struct history *history)
{
    return history_tail(history).position > history->capacity;
}

int64_t history_wrap_time(int64_t started, int64_t evicted_until, int64_t oldest_event)
{
    return GREATER(started, GREATER(time_add(evicted_until, 1), oldest_event));
}

int64_t history_complete_from(const struct history *history)
{
    if (!history_has_wrapped(history))
        return history->started;
    return history_wrap_time(history->started, history->evicted_until, history->segments[history->oldest].first);
}
