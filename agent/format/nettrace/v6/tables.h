/* tables.h: the rows that version 6's events refer to by number: metadata, threads and lists of labels. */
#pragma once
#include "base/id_map.h"
#include "format/nettrace/v6/layout.h"

struct v6_metadata {
    uint64_t hash;
    size_t size;
    uint8_t row[]; /* Less its id. */
};

struct v6_thread {
    uint32_t pid, tid; /* Or EVENT_NO_ID. */
};

/* Only lists that have one of these are kept. */
struct v6_labels {
    struct guid activity, related;
    struct v6_overrides overrides;
};

/* Is shown each text that describes the trace, a thread or an event, where it lies. `key` may be empty. */
struct v6_text_visitor {
    void (*visit)(struct v6_text_visitor *visitor, struct cursor key, struct cursor value);
};

/* A zeroed one is empty. It is bounded. */
struct v6_table {
    struct v6_text_visitor *visitor; /* Or NULL. */
    struct id_map rows;
    size_t footprint;
};

/* Each takes a block's body. After damage, the rows before it are kept. */
bool v6_read_metadata(struct v6_table *table, struct cursor block, struct error *err);
bool v6_read_threads(struct v6_table *table, struct cursor block, uint32_t default_pid, struct error *err);
bool v6_read_labels(struct v6_table *table, struct cursor block, struct error *err);

/* Steps over a text, and gives it. */
struct cursor v6_take_value(struct v6_text_visitor *visitor, struct cursor key, struct cursor *cur);

void v6_forget_thread(struct v6_table *table, uint64_t index);
void v6_table_clear(struct v6_table *table);
