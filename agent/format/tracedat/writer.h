/* writer.h: the head of a version 6 trace.dat. Each CPU's pages follow it, whole and oldest first, CPU by CPU. */
#pragma once
#include "event/event.h"
#include "format/tracedat/page.h"
#include "format/tracedat/thread_log.h"

struct event_format_text {
    const char *system, *text;
};

struct tracedat_description {
    enum session_kind session;
    struct page_layout layout;
    int64_t clock_offset; /* Added to a record's timestamp, it gives nanoseconds since 1970. */
    const char *header_page, *header_event, *kallsyms, *printk_formats; /* As the kernel gives them. */
    const struct event_format_text *formats;
    size_t format_count;
    const struct thread_log *threads;
    const uint64_t *page_counts; /* For each CPU. */
    uint32_t cpu_count;
};

/* Fills the empty `out`, up to a page boundary, where the first CPU's pages begin. */
bool tracedat_write_head(const struct tracedat_description *description, struct buffer *out, struct error *err);
