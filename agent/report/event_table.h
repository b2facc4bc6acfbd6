/* event_table.h: the events that the page lists. Each type gets an equal share of the rows, so the rare ones are
 * whole, and the noisy ones keep what is nearest the focus. */
#pragma once
#include "analysis/field_text.h"
#include "analysis/walker.h"
#include "report/stack_pool.h"

struct event_table {
    struct walker *walker;
    /* For each type: how many to pass over, and then to keep. */
    uint64_t to_skip[MAX_EVENT_TYPES], to_keep[MAX_EVENT_TYPES];
    json_t *rows, *names;
    struct item_set name_places;
    struct stack_pool *stacks;
    struct text_scratch scratch;
};

/* After the walker's first walk. On failure too, the caller frees it. */
bool event_table_begin(struct event_table *table, struct walker *walker, struct stack_pool *stacks);
void event_table_offer(struct event_table *table, const struct event *event, const struct event_type *type);
/* Sets "types", "names" and "rows": [time, type, pid, tid, process, fields, stack], where process is a place in names
 * and -1 means none. */
bool event_table_describe(const struct event_table *table, json_t *data);
void event_table_free(struct event_table *table);

/* The greatest share such that, with no count given more than it, at most `room` are given in all. */
uint64_t fair_share(const uint64_t *counts, size_t count, uint64_t room);
