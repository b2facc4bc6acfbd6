#include "format/etl/late_walks.h"
#include "base/cursor.h"
#include <stdlib.h>
#include <xxhash.h>

#define MOST_FOR_AN_EVENT 4

static uint64_t owner_key(int64_t raw_time, uint32_t tid)
{
    return XXH3_64bits_withSeed(&raw_time, sizeof raw_time, tid);
}

bool etl_late_walks_add(struct etl_late_walks *walks, const struct etl_record *walk)
{
    struct cursor owner = cursor_over(walk->payload.data, walk->payload.size);
    int64_t raw_time = (int64_t)cursor_u64(&owner);
    cursor_u32(&owner); /* Its process. */
    uint64_t key = owner_key(raw_time, cursor_u32(&owner));
    struct etl_late_walk *last = id_map_get(&walks->by_owner, key);
    size_t count = last ? 1 : 0;
    for (; last && last->next; last = last->next)
        count++;
    if (owner.failed || count == MOST_FOR_AN_EVENT || walks->bytes > ETL_LATE_WALK_BYTES)
        return true;

    struct etl_late_walk *copy = malloc(sizeof *copy + walk->payload.size);
    if (!copy || (!last && !id_map_put(&walks->by_owner, key, copy))) {
        free(copy);
        return false;
    }
    *copy = (struct etl_late_walk){.record = *walk};
    copy->record.payload.data = memcpy(copy->payload, walk->payload.data, walk->payload.size);
    if (last)
        last->next = copy;
    walks->bytes += sizeof *copy + walk->payload.size;
    return true;
}

const struct etl_late_walk *etl_late_walks_find(const struct etl_late_walks *walks, int64_t raw_time, uint32_t tid)
{
    return walks->by_owner.count ? id_map_get(&walks->by_owner, owner_key(raw_time, tid)) : NULL;
}

static void free_chain(void *value)
{
    for (struct etl_late_walk *walk = value, *next; walk; walk = next) {
        next = walk->next;
        free(walk);
    }
}

void etl_late_walks_free(struct etl_late_walks *walks)
{
    id_map_free(&walks->by_owner, free_chain);
    walks->bytes = 0;
}
