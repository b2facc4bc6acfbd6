#include "format/etl/merge.h"
#include "base/array.h"
#include "format/etl/record_layout.h"
#include "format/time_queue.h"
#include <stdlib.h>

/* What the open buffers may take: a base, and several buffers for each CPU of each log, up to a ceiling. */
#define BASE_MEMORY (32u << 20)
#define BUFFERS_FOR_A_CPU 8
#define MOST_MEMORY (1u << 30)

struct record_place {
    int64_t raw_time;
    size_t at;
};

struct open_buffer {
    const struct etl_log *log;
    struct etl_buffer buffer;
    struct record_place *places; /* In time order. */
    size_t count, capacity, next;
    size_t footprint;
};

struct etl_merge {
    const struct etl_log *logs;
    size_t *opened;            /* For each log, how many of its buffers have been. */
    struct time_queue waiting; /* Each log's next buffer; the payload is the log's index. */
    struct time_queue reading; /* Each open buffer's next record; the payload is the buffer's address. */
    struct open_buffer *current, *spare;
    struct buffer packed;
    uint64_t buffers_opened, bytes_done;
    uint64_t memory, memory_limit;
    bool lost_order;
};

static void free_buffer(struct open_buffer *open)
{
    if (!open)
        return;
    buffer_free(&open->buffer.records);
    free(open->places);
    free(open);
}

static struct open_buffer *buffer_of(const struct timed_entry *entry)
{
    return (struct open_buffer *)(uintptr_t)entry->payload;
}

static bool queue_log(struct etl_merge *merge, size_t index)
{
    const struct etl_log *log = &merge->logs[index];
    if (merge->opened[index] == log->buffer_count)
        return true;
    int64_t time = etl_clock_time(&log->header.clock, log->buffers[merge->opened[index]].raw_first);
    return time_queue_push(&merge->waiting, (struct timed_entry){time, index, index});
}

static uint64_t memory_limit(const struct etl_log *logs, size_t count)
{
    uint64_t limit = BASE_MEMORY;
    for (size_t i = 0; i < count; i++)
        limit += (uint64_t)BUFFERS_FOR_A_CPU * logs[i].cpu_count * logs[i].header.buffer_size;
    return LESSER(limit, MOST_MEMORY);
}

struct etl_merge *etl_merge_create(const struct etl_log *logs, size_t count, struct error *err)
{
    struct etl_merge *merge = calloc(1, sizeof *merge);
    bool ok = merge && (merge->opened = calloc(count + 1, sizeof *merge->opened));
    if (ok) {
        merge->logs = logs;
        merge->memory_limit = memory_limit(logs, count);
    }
    for (size_t i = 0; ok && i < count; i++)
        ok = queue_log(merge, i);
    if (ok)
        return merge;
    etl_merge_free(merge);
    error_no_memory(err);
    return NULL;
}

void etl_merge_free(struct etl_merge *merge)
{
    if (!merge)
        return;
    for (size_t i = 0; i < merge->reading.count; i++)
        free_buffer(buffer_of(&merge->reading.entries[i]));
    free_buffer(merge->spare);
    time_queue_free(&merge->reading);
    time_queue_free(&merge->waiting);
    buffer_free(&merge->packed);
    free(merge->opened);
    free(merge);
}

static int compare_places(const void *left, const void *right)
{
    const struct record_place *a = left, *b = right;
    if (a->raw_time != b->raw_time)
        return a->raw_time < b->raw_time ? -1 : 1;
    return a->at < b->at ? -1 : a->at > b->at;
}

/* Threads take their time and their place in a buffer in two steps, so a buffer may be slightly out of order. */
static bool list_records(struct open_buffer *open)
{
    const struct buffer *records = &open->buffer.records;
    struct etl_record record = {.raw_time = open->log->header.clock.raw_origin};
    bool is_sorted = true;
    open->count = open->next = 0;
    for (size_t at = 0, step;
         (step = etl_parse_record(records->data + at, records->size - at, record.raw_time, &record)); at += step) {
        if (open->count == open->capacity && !ARRAY_RESERVE(open->places, open->capacity, open->count + 1))
            return false;
        is_sorted &= open->count == 0 || open->places[open->count - 1].raw_time <= record.raw_time;
        open->places[open->count++] = (struct record_place){record.raw_time, at};
    }
    if (!is_sorted)
        qsort(open->places, open->count, sizeof *open->places, compare_places);
    return true;
}

static int64_t next_time(const struct open_buffer *open)
{
    return etl_clock_time(&open->log->header.clock, open->places[open->next].raw_time);
}

static bool open_next_buffer(struct etl_merge *merge, struct error *err)
{
    size_t index = (size_t)time_queue_pop(&merge->waiting).payload;
    const struct etl_log *log = &merge->logs[index];
    uint64_t offset = log->buffers[merge->opened[index]++].offset;
    if (!queue_log(merge, index) || (!merge->spare && !(merge->spare = calloc(1, sizeof *merge->spare))))
        return error_no_memory(err);
    struct open_buffer *open = merge->spare;
    open->log = log;
    if (!etl_log_load(log, offset, &merge->packed, &open->buffer, err))
        return error_wrap(err, "reading %s again", log->source->name);
    if (!list_records(open))
        return error_no_memory(err);
    if (open->count == 0)
        return true;
    if (!time_queue_push(&merge->reading,
                         (struct timed_entry){next_time(open), merge->buffers_opened++, (uintptr_t)open}))
        return error_no_memory(err);
    open->footprint = open->buffer.records.capacity + open->capacity * sizeof *open->places;
    merge->memory += open->footprint;
    merge->bytes_done += open->buffer.header.size;
    merge->spare = NULL;
    return true;
}

static void leave_current_record(struct etl_merge *merge)
{
    struct open_buffer *open = merge->current;
    merge->current = NULL;
    if (open->next < open->count) {
        time_queue_retime_first(&merge->reading, next_time(open));
        return;
    }
    time_queue_pop(&merge->reading);
    merge->memory -= open->footprint;
    free_buffer(merge->spare);
    merge->spare = open;
}

static bool next_buffer_is_due(struct etl_merge *merge)
{
    if (merge->waiting.count == 0 || merge->reading.count == 0)
        return merge->waiting.count > 0;
    if (merge->waiting.entries[0].time >= merge->reading.entries[0].time)
        return false;
    merge->lost_order |= merge->memory >= merge->memory_limit;
    return merge->memory < merge->memory_limit;
}

static void read_record(const struct open_buffer *open, size_t index, struct etl_record *record)
{
    const struct record_place *place = &open->places[index];
    const struct buffer *records = &open->buffer.records;
    etl_parse_record(records->data + place->at, records->size - place->at, place->raw_time, record);
    record->clock = &open->log->header.clock;
    record->cpu = open->buffer.header.cpu;
}

enum read_result etl_merge_next(struct etl_merge *merge, struct etl_record *record, const struct etl_log **log,
                                struct error *err)
{
    if (merge->current)
        leave_current_record(merge);
    while (next_buffer_is_due(merge))
        if (!open_next_buffer(merge, err))
            return READ_FAILED;
    if (merge->reading.count == 0)
        return READ_END;
    merge->current = buffer_of(&merge->reading.entries[0]);
    read_record(merge->current, merge->current->next++, record);
    *log = merge->current->log;
    return READ_EVENT;
}

bool etl_merge_peek(const struct etl_merge *merge, size_t ahead, struct etl_record *record)
{
    const struct open_buffer *open = merge->current;
    if (!open || ahead >= open->count - open->next)
        return false;
    read_record(open, open->next + ahead, record);
    return true;
}

bool etl_merge_recall(const struct etl_merge *merge, size_t behind, struct etl_record *record)
{
    const struct open_buffer *open = merge->current;
    if (!open || behind + 1 >= open->next)
        return false;
    read_record(open, open->next - 2 - behind, record);
    return true;
}

uint64_t etl_merge_bytes_done(const struct etl_merge *merge)
{
    return merge->bytes_done;
}

bool etl_merge_lost_order(const struct etl_merge *merge)
{
    return merge->lost_order;
}
