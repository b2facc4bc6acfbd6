/* open_spans.h: what a deriver remembers between a start and its stop. When it is full the oldest entry gives way.
 * Entries are reused, so a steady stream allocates nothing. */
#pragma once
#include "base/buffer.h"
#include "base/cursor.h"
#include "base/id_map.h"
#include "event/event.h"

#define OPEN_SPANS_MOST 8192

/* The first member of each deriver's own entry, whose other members hold no pointers. */
struct open_span {
    struct open_span *older, *newer;
    uint64_t key;
    int64_t started;
    uint32_t pid, tid;
    struct guid activity; /* Zero when there is none. */
    bool has_started;     /* The deriver has told of a start with this key. */
    char process[128];    /* "" when unknown. */
};

struct open_spans {
    size_t entry_size;
    struct id_map by_key;
    struct open_span *oldest, *newest, *spare;
    uint64_t evictions;
};

/* A zeroed entry with the event's time and process, in place of any with this key. NULL when out of memory. */
void *open_spans_begin(struct open_spans *spans, uint64_t key, const struct event *event);
void *open_spans_find(const struct open_spans *spans, uint64_t key);
void open_spans_end(struct open_spans *spans, struct open_span *span);
void open_spans_free(struct open_spans *spans);
void open_spans_save(const struct open_spans *spans, struct buffer *out);
bool open_spans_restore(struct open_spans *spans, struct cursor *saved);

/* A key for something that is unique only within `scope`, such as a process or a disk. */
uint64_t span_key(uint64_t scope, const void *identity, size_t size);
uint64_t process_key(const struct event *event);
uint64_t thread_key(const struct event *event);
