#include "analysis/ranking.h"
#include "base/array.h"
#include <stdlib.h>
#include <string.h>

void ranking_offer(struct ranking *ranking, int64_t score, const void *item)
{
    size_t place = ranking->count;
    if (place < ranking->limit) {
        if (!array_reserve(&ranking->items, &ranking->capacity, place + 1, ranking->item_size) ||
            !time_queue_push(&ranking->scores, (struct timed_entry){score, place, place}))
            return;
        ranking->count++;
    } else if (place > 0 && score > ranking->scores.entries[0].time) {
        place = (size_t)ranking->scores.entries[0].payload;
        time_queue_retime_first(&ranking->scores, score);
    } else {
        return;
    }
    memcpy((char *)ranking->items + place * ranking->item_size, item, ranking->item_size);
}

void *ranking_sort(struct ranking *ranking, int (*compare)(const void *, const void *))
{
    if (ranking->count > 0)
        qsort(ranking->items, ranking->count, ranking->item_size, compare);
    return ranking->items;
}

void ranking_free(struct ranking *ranking)
{
    time_queue_free(&ranking->scores);
    free(ranking->items);
    *ranking = (struct ranking){0};
}
