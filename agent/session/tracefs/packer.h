/* packer.h: gathers live records, in time order, into ring chunks (stored.h). Times are the kernel's. */
#pragma once
#include "base/array.h"
#include "format/tracedat/page.h"
#include "ring/ring.h"
#include "session/tracefs/thread_table.h"

/* The caller zeroes it and sets the first five members, then calls packer_start. */
struct packer {
    struct ring *ring;
    uint16_t kind;
    struct page_layout layout;
    uint32_t cpu_count;
    int64_t clock_offset;

    struct page_builder *pages; /* For each CPU. */
    struct buffer chunk, threads;
    size_t size, size_limit; /* What the chunk would hold if it were sealed now, roughly. */
    uint64_t number;         /* Of the open chunk, from 1. */
    uint32_t events;
    uint64_t first, last;
};

bool packer_start(struct packer *packer, uint64_t ring_size, struct error *err);
void packer_free(struct packer *packer);
/* Hands what has been gathered to the ring. */
void packer_seal(struct packer *packer);
void packer_add_gap(struct packer *packer, uint32_t cpu, uint64_t count, uint64_t time);
void packer_add_slowly(struct packer *packer, uint32_t cpu, const struct page_walk *walk);
void packer_name_thread(struct packer *packer, struct thread *thread, uint64_t time);

/* Adds a record that belongs to the event before it, such as a stack. */
static inline void packer_add_record(struct packer *packer, uint32_t cpu, const struct page_walk *walk)
{
    struct page_builder *page = &packer->pages[cpu];
    if (page->limit == 0 || !page_builder_add(page, walk->time, walk->record, walk->record_size))
        packer_add_slowly(packer, cpu, walk);
    packer->size += 4 + walk->record_size;
}

static inline void packer_add_event(struct packer *packer, uint32_t cpu, const struct page_walk *walk,
                                    struct thread *thread)
{
    if (packer->size >= packer->size_limit)
        packer_seal(packer);
    if (thread->noted_in != packer->number)
        packer_name_thread(packer, thread, walk->time);
    packer_add_record(packer, cpu, walk);
    packer->events++;
    packer->last = walk->time;
}

/* A run is the records that follow the one just added in its own page, all of the same thread. Their time deltas
 * still hold, so they are copied as they are. This is how many bytes it may have. */
static inline size_t packer_room_for_run(const struct packer *packer, uint32_t cpu, uint64_t time)
{
    const struct page_builder *page = &packer->pages[cpu];
    if (page->time != time || packer->size >= packer->size_limit)
        return 0;
    return LESSER((size_t)(page->limit - page->used), packer->size_limit - packer->size);
}

static inline void packer_add_run(struct packer *packer, uint32_t cpu, const uint8_t *records, size_t size,
                                  uint32_t count, uint64_t last)
{
    struct page_builder *page = &packer->pages[cpu];
    memcpy(page->page + page->used, records, size);
    page->used += (uint32_t)size;
    page->time = packer->last = last;
    packer->size += size;
    packer->events += count;
}
