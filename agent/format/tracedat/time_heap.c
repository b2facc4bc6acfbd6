#include "format/tracedat/time_heap.h"

static bool is_before(struct time_heap_entry a, struct time_heap_entry b)
{
    return a.time < b.time || (a.time == b.time && a.stream < b.stream);
}

static void sink_from_top(struct time_heap *heap, struct time_heap_entry entry)
{
    size_t at = 0;
    for (size_t child = 1; child < heap->count; child = 2 * at + 1) {
        if (child + 1 < heap->count && is_before(heap->entries[child + 1], heap->entries[child]))
            child++;
        if (!is_before(heap->entries[child], entry))
            break;
        heap->entries[at] = heap->entries[child];
        at = child;
    }
    heap->entries[at] = entry;
}

void time_heap_push(struct time_heap *heap, uint32_t stream, uint64_t time)
{
    struct time_heap_entry entry = {time, stream};
    size_t at = heap->count++;
    for (; at > 0 && is_before(entry, heap->entries[(at - 1) / 2]); at = (at - 1) / 2)
        heap->entries[at] = heap->entries[(at - 1) / 2];
    heap->entries[at] = entry;
}

void time_heap_pop(struct time_heap *heap)
{
    heap->count--;
    sink_from_top(heap, heap->entries[heap->count]);
}

void time_heap_advance(struct time_heap *heap, uint64_t time)
{
    sink_from_top(heap, (struct time_heap_entry){time, heap->entries[0].stream});
}

uint64_t time_heap_runner_up(const struct time_heap *heap)
{
    uint64_t left = heap->count > 1 ? heap->entries[1].time : UINT64_MAX;
    uint64_t right = heap->count > 2 ? heap->entries[2].time : UINT64_MAX;
    return left < right ? left : right;
}
