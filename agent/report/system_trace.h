/* system_trace.h: either kernel's scheduling events as lines of Linux's text trace. That is the only form in a Trace
 * Event file from which Perfetto fills its tables of CPU slices and thread states. */
#pragma once
#include "analysis/walker.h"

struct exported_thread {
    uint32_t pid, tid;
    char name[NAME_CAPACITY / 2];
};

struct system_trace {
    const struct walker *walker;
    const struct item_set *threads; /* Of struct exported_thread, by tid. */
    int64_t base;
    struct item_set cpus;
};

struct system_trace system_trace_begin(const struct walker *walker, const struct item_set *threads, int64_t base);
/* Appends the event's lines, if it has any, as they stand in a JSON string. */
void system_trace_append(struct system_trace *trace, const struct event *event, const struct event_type *type,
                         struct buffer *out);
void system_trace_free(struct system_trace *trace);
