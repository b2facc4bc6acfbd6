/* head.h: reads all that a trace.dat says beside its pages. */
#pragma once
#include "format/reader.h"
#include "format/tracedat/event_format.h"
#include "format/tracedat/page_run.h"
#include "format/tracedat/thread_log.h"

struct tracedat_type {
    struct schema *schema;
    struct stack_format stack;
    bool is_printk;
};

struct tracedat_head {
    struct page_layout layout;
    enum session_kind session;
    bool is_ours;
    int64_t clock_offset;
    uint32_t tsc_multiplier, tsc_shift; /* A multiplier of 0 means that timestamps are nanoseconds already. */
    struct tracedat_type *types;        /* By event id. */
    size_t type_capacity;
    struct thread_log threads;
    struct buffer kallsyms, printk_formats;
    struct page_run *runs;
    size_t run_count, run_capacity;
    struct expander expander;
};

/* Fills a zeroed head, which the caller frees on failure too. Damage that can be stepped over goes to `reader`. */
bool tracedat_read_head(struct byte_source *source, struct reader *reader, struct tracedat_head *head,
                        struct error *err);
void tracedat_head_free(struct tracedat_head *head);
