/* call_sites.h: all events that have a stack, counted by type, process and the application's innermost method. */
#pragma once
#include "analysis/observer.h"
#include "report/stack_pool.h"

struct call_sites {
    struct stack_pool *stacks;
    struct item_set sites;
};

struct call_sites call_sites_begin(struct stack_pool *stacks);
void call_sites_add(struct call_sites *sites, const struct event *event, const struct event_type *type,
                    struct symbol_stack stack);
/* Sets "call_sites", the commonest: [count, type, pid, the first one's stack]. */
bool call_sites_describe(const struct call_sites *sites, json_t *data);
void call_sites_free(struct call_sites *sites);
