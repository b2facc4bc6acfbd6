#include "session/tracefs/packer.h"
#include "base/array.h"
#include "format/tracedat/thread_log.h"
#include "session/tracefs/stored.h"
#include <stdlib.h>

/* A ring evicts whole chunks, so a small ring gets small ones. */
#define MIN_CHUNKS_IN_RING 32
#define PAGE_OVERHEAD 32

bool packer_start(struct packer *packer, uint64_t ring_size, struct error *err)
{
    /* Half of the most that a chunk may hold leaves room for the last event, its stacks and the time records. */
    packer->size_limit = (size_t)LESSER(ring_size / MIN_CHUNKS_IN_RING, RING_MAX_CHUNK / 2);
    packer->number = 1;
    packer->pages = calloc(packer->cpu_count, sizeof *packer->pages);
    if (!packer->pages || !buffer_reserve(&packer->chunk, RING_MAX_CHUNK) ||
        !buffer_reserve(&packer->threads, RING_MAX_CHUNK))
        return error_no_memory(err);
    for (uint32_t cpu = 0; cpu < packer->cpu_count; cpu++) {
        uint8_t *page = malloc(packer->layout.size);
        if (!page)
            return error_no_memory(err);
        page_builder_start(&packer->pages[cpu], &packer->layout, page);
    }
    return true;
}

void packer_free(struct packer *packer)
{
    for (uint32_t cpu = 0; packer->pages && cpu < packer->cpu_count; cpu++)
        free(packer->pages[cpu].page);
    free(packer->pages);
    buffer_free(&packer->chunk);
    buffer_free(&packer->threads);
}

static void finish_page(struct packer *packer, uint32_t cpu)
{
    struct page_builder *page = &packer->pages[cpu];
    if (!page_builder_has_records(page) && !page->gap.present)
        return;
    buffer_append_u16(&packer->chunk, (uint16_t)cpu);
    buffer_append(&packer->chunk, page->page, page_builder_finish(page));
}

static void count_new_page(struct packer *packer, uint64_t time)
{
    if (packer->first == 0)
        packer->first = time;
    packer->size += PAGE_OVERHEAD;
}

/* A record came from a page of the same size, so it fits an empty one. */
void packer_add_slowly(struct packer *packer, uint32_t cpu, const struct page_walk *walk)
{
    struct page_builder *page = &packer->pages[cpu];
    count_new_page(packer, walk->time);
    if (page_builder_add(page, walk->time, walk->record, walk->record_size))
        return;
    finish_page(packer, cpu);
    page_builder_add(page, walk->time, walk->record, walk->record_size);
}

void packer_add_gap(struct packer *packer, uint32_t cpu, uint64_t count, uint64_t time)
{
    if (packer->size >= packer->size_limit)
        packer_seal(packer);
    if (page_builder_has_records(&packer->pages[cpu]))
        finish_page(packer, cpu);
    count_new_page(packer, time);
    page_builder_add_gap(&packer->pages[cpu], count, time);
}

void packer_name_thread(struct packer *packer, struct thread *thread, uint64_t time)
{
    size_t before = packer->threads.size;
    thread_identity_append(&packer->threads,
                           &(struct thread_identity){time, thread->tid, thread->pid, thread->comm, thread->process});
    packer->size += packer->threads.size - before;
    thread->noted_in = packer->number;
}

void packer_seal(struct packer *packer)
{
    if (packer->size == 0)
        return;
    for (uint32_t cpu = 0; cpu < packer->cpu_count; cpu++)
        finish_page(packer, cpu);
    buffer_append(&packer->chunk, packer->threads.data, packer->threads.size);
    buffer_append_u32(&packer->chunk, (uint32_t)packer->threads.size);
    struct ring_chunk chunk = {.kind = packer->kind, .events = packer->events, .size = (uint32_t)packer->chunk.size};
    if (packer->events > 0) {
        chunk.first = (int64_t)LESSER(packer->first, packer->last) + packer->clock_offset;
        chunk.last = (int64_t)packer->last + packer->clock_offset;
    }
    ring_append(packer->ring, &chunk, packer->chunk.data);
    buffer_clear(&packer->chunk);
    buffer_clear(&packer->threads);
    packer->size = packer->events = 0;
    packer->first = 0;
    packer->number++;
}
