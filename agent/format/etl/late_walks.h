/* late_walks.h: stack walks that are not right behind their events. Windows puts off the user half of a stack until
 * its thread leaves the kernel, which may be much later and on another CPU. A zeroed set is empty. */
#pragma once
#include "base/id_map.h"
#include "format/etl/record.h"

#define ETL_LATE_WALK_BYTES (64u << 20) /* Later ones are not kept. */

struct etl_late_walk {
    struct etl_late_walk *next; /* Of the same event, further out. */
    struct etl_record record;
    uint8_t payload[];
};

struct etl_late_walks {
    struct id_map by_owner;
    size_t bytes;
};

/* Copies a record for which etl_is_stack_walk holds. Give them in time order. False when out of memory. */
bool etl_late_walks_add(struct etl_late_walks *walks, const struct etl_record *walk);
/* The first walk of the event at this time on this thread, or NULL. */
const struct etl_late_walk *etl_late_walks_find(const struct etl_late_walks *walks, int64_t raw_time, uint32_t tid);
void etl_late_walks_free(struct etl_late_walks *walks);
