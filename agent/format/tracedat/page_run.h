/* page_run.h: one CPU's pages, of one instance, read a few at a time whether or not they are compressed. */
#pragma once
#include "format/tracedat/compression.h"

/* It lies within the file. Compressed, it is a count and then blocks of whole pages. */
struct page_run {
    uint32_t cpu, page_size;
    uint64_t offset, size;
    bool is_compressed;
};

#define PAGE_RUN_COUNT_SIZE 4

/* What the runs of one file share. */
struct page_supply {
    struct byte_source *source;
    struct reader *reader; /* Is told of damage and progress. */
    struct expander *expander;
    uint64_t expanded_memory;
};

/* Set `unread` and zero the rest. */
struct page_window {
    struct page_run unread;
    struct buffer pages;
    size_t next_page;
    uint64_t offset; /* Of the pages in the file, or of their block. */
    bool has_begun;
};

struct page_bytes {
    const uint8_t *data; /* NULL after the last page. It lasts until the window's next page. */
    size_t size;         /* Less than a page where the file is cut short. */
    uint64_t offset;
};

/* Steps over damage. False when the file cannot be read, or the windows need more memory than their limit. */
bool page_window_next(struct page_window *window, struct page_supply *supply, struct page_bytes *out,
                      struct error *err);
