/* heap_graph.h: the objects that survive a collection, from the events of the runtime's heap walk, and what keeps each
 * alive. It takes any bytes. Use from one thread at a time. */
#pragma once
#include "base/error.h"
#include <stddef.h>
#include <stdint.h>

/* Of the runtime's provider: a collection, and then its objects, roots and types. */
#define HEAP_WALK_KEYWORDS UINT64_C(0x1980001)

struct heap_graph;

/* Past `most_bytes` of its own memory, objects are still counted but get no path. NULL when out of memory. */
struct heap_graph *heap_graph_create(uint64_t most_bytes);
void heap_graph_free(struct heap_graph *graph); /* Accepts NULL. */
/* One of that provider's events, in the stream's order. False for one that is no part of a walk. */
bool heap_graph_add(struct heap_graph *graph, int32_t id, const uint8_t *payload, size_t size, uint32_t pointer_size);

struct heap_share {
    enum { HEAP_ALL, HEAP_TYPE, HEAP_ROOT, HEAP_PATH } kind;
    uint64_t objects, bytes;
    const char *type; /* For a type or a path; else NULL. */
    const char *root; /* For a root or a path. */
    const char *path; /* The types from the root down, each once: "List`1[Order] > Order[] > Order". */
};

/* Tells the whole, and then the largest of each kind, largest first. An object counts for one root only: a static
 * field's if any reaches it, by the shortest way. Call it once. It takes seconds for millions of objects.
 * False when out of memory. */
bool heap_graph_summarise(struct heap_graph *graph, void (*tell)(void *context, const struct heap_share *share),
                          void *context);
/* Whether every object that came could be kept for its path. */
bool heap_graph_is_whole(const struct heap_graph *graph);
