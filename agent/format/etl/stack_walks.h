/* stack_walks.h: the stacks that follow their events as records of their own. A session that caches
 * stacks writes only a key there, and the key's frames later, when it leaves the cache. A zeroed set is empty. */
#pragma once
#include "base/id_map.h"
#include "format/etl/record.h"

#define ETL_KEYED_STACK_BYTES (64u << 20) /* Keys beyond this give no frames. */

struct etl_keyed_stacks {
    struct id_map keys;
    size_t bytes;
};

/* Whether the record is a stack or a key that belongs to another. */
bool etl_is_stack_walk(const struct etl_record *record);
bool etl_is_walk_of(const struct etl_record *walk, const struct etl_record *owner);
/* Whether it is the stack that the .NET runtime writes after one of its own events. */
bool etl_is_runtime_stack(const struct etl_record *record);
/* Takes any record, in time order, and keeps those that give a key's frames. False when out of memory. */
bool etl_stacks_learn(struct etl_keyed_stacks *stacks, const struct etl_record *record);
/* The frames that `walk` adds to the stack of `owner`: none unless it is one of that record's walks. */
struct etl_bytes etl_stacks_find(const struct etl_keyed_stacks *stacks, const struct etl_record *walk,
                                 const struct etl_record *owner);
/* The frames of a record's own stack_key. */
struct etl_bytes etl_stacks_of_key(const struct etl_keyed_stacks *stacks, const struct etl_record *record);
/* The frames of a record for which etl_is_runtime_stack holds. */
struct etl_bytes etl_runtime_stack(const struct etl_record *record);
void etl_stacks_free(struct etl_keyed_stacks *stacks);
