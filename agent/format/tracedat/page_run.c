#include "format/tracedat/page_run.h"
#include "base/array.h"
#include "base/units.h"

#define READ_AHEAD_BYTES (64u * 1024)
#define MAX_BLOCK_PAGES 256 /* trace-cmd packs ten. */
#define MAX_BLOCK_SIZE (16 * MEGABYTE)
#define MAX_EXPANDED_MEMORY (512 * MEGABYTE)

static void consume(struct page_window *window, struct page_supply *supply, uint64_t size)
{
    window->unread.offset += size;
    window->unread.size -= size;
    supply->reader->bytes_done += size;
}

static bool read_plain(struct page_window *window, struct page_supply *supply, struct error *err)
{
    const struct page_run *run = &window->unread;
    size_t size = (size_t)LESSER(run->size, (uint64_t)GREATER(READ_AHEAD_BYTES / run->page_size, 1u) * run->page_size);
    buffer_clear(&window->pages);
    if (!buffer_reserve(&window->pages, size))
        return error_no_memory(err);
    if (!supply->source->read_at(supply->source, run->offset, window->pages.data, size, err))
        return false;
    window->pages.size = size;
    consume(window, supply, size);
    return true;
}

static bool read_block(struct page_window *window, struct page_supply *supply, struct error *err)
{
    const struct page_run *run = &window->unread;
    struct byte_source *source = supply->source;
    uint64_t next = run->offset, end = run->offset + run->size;
    uint64_t limit = LESSER((uint64_t)MAX_BLOCK_PAGES * run->page_size, MAX_BLOCK_SIZE);
    struct error fault;
    supply->expanded_memory -= window->pages.capacity;
    bool is_whole = expander_read(supply->expander, source, &next, end, limit, &window->pages, &fault);
    supply->expanded_memory += window->pages.capacity;
    if (supply->expanded_memory > MAX_EXPANDED_MEMORY)
        return error_set(err, CAUSE_DAMAGED, "%s: one block of each CPU's pages needs more than the limit of %s",
                         source->name, size_text(MAX_EXPANDED_MEMORY).text);
    if (!is_whole && fault.cause != CAUSE_DAMAGED)
        return error_set(err, fault.cause, "%s", fault.message);
    bool can_go_on = next != run->offset;
    if (!is_whole)
        reader_note_damage(supply->reader, source, run->offset, "%s; %s of CPU %u are skipped", fault.message,
                           can_go_on ? "its pages" : "the remaining pages", (unsigned)run->cpu);
    consume(window, supply, can_go_on ? next - run->offset : run->size);
    return true;
}

bool page_window_next(struct page_window *window, struct page_supply *supply, struct page_bytes *out, struct error *err)
{
    const struct page_run *run = &window->unread;
    *out = (struct page_bytes){0};
    /* The run's size already says where the blocks end. */
    if (run->is_compressed && !window->has_begun)
        consume(window, supply, LESSER(run->size, PAGE_RUN_COUNT_SIZE));
    window->has_begun = true;
    while (window->next_page == window->pages.size) {
        if (run->size == 0)
            return true;
        window->next_page = 0;
        window->offset = run->offset;
        if (!(run->is_compressed ? read_block : read_plain)(window, supply, err))
            return false;
    }
    out->data = window->pages.data + window->next_page;
    out->size = LESSER(window->pages.size - window->next_page, run->page_size);
    out->offset = window->offset + (run->is_compressed ? 0 : window->next_page);
    window->next_page += out->size;
    return true;
}
