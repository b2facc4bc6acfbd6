#include "format/time_queue.h"
#include "base/array.h"
#include <stdlib.h>

static bool comes_before(const struct timed_entry *a, const struct timed_entry *b)
{
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

bool time_queue_push(struct time_queue *queue, struct timed_entry entry)
{
    if (!ARRAY_RESERVE(queue->entries, queue->capacity, queue->count + 1))
        return false;
    size_t at = queue->count++;
    for (; at > 0 && comes_before(&entry, &queue->entries[(at - 1) / 2]); at = (at - 1) / 2)
        queue->entries[at] = queue->entries[(at - 1) / 2];
    queue->entries[at] = entry;
    return true;
}

static void sink_from_top(struct time_queue *queue, struct timed_entry entry)
{
    size_t at = 0;
    for (size_t child = 1; child < queue->count; at = child, child = 2 * at + 1) {
        if (child + 1 < queue->count && comes_before(&queue->entries[child + 1], &queue->entries[child]))
            child++;
        if (!comes_before(&queue->entries[child], &entry))
            break;
        queue->entries[at] = queue->entries[child];
    }
    queue->entries[at] = entry;
}

struct timed_entry time_queue_pop(struct time_queue *queue)
{
    struct timed_entry first = queue->entries[0];
    queue->count--;
    sink_from_top(queue, queue->entries[queue->count]);
    return first;
}

void time_queue_retime_first(struct time_queue *queue, int64_t time)
{
    struct timed_entry *entries = queue->entries;
    entries[0].time = time;
    /* In a merge the first mostly stays first, and then nothing needs copying. */
    if ((queue->count > 1 && entries[1].time <= time) || (queue->count > 2 && entries[2].time <= time))
        sink_from_top(queue, entries[0]);
}

void time_queue_free(struct time_queue *queue)
{
    free(queue->entries);
    *queue = (struct time_queue){0};
}
