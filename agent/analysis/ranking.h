/* ranking.h: keeps copies of the items with the highest scores among any number. */
#pragma once
#include "format/time_queue.h"

struct ranking {
    size_t item_size, limit;
    struct time_queue scores; /* time: the score; payload: the item's place. */
    void *items;
    size_t count, capacity;
};

#define RANKING_OF(type, most) ((struct ranking){.item_size = sizeof(type), .limit = (most)})

void ranking_offer(struct ranking *ranking, int64_t score, const void *item);
/* Ends the offers, and returns the `count` items in the order that `compare` gives. */
void *ranking_sort(struct ranking *ranking, int (*compare)(const void *, const void *));
void ranking_free(struct ranking *ranking);
