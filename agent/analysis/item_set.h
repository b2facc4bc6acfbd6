/* item_set.h: a bounded set of items of one size, found by key and listed in the order in which they came. */
#pragma once
#include "base/id_map.h"

struct item_set {
    size_t item_size, limit;
    void **items;
    size_t count, capacity;
    struct id_map by_key;
};

#define ITEM_SET_OF(type, most) ((struct item_set){.item_size = sizeof(type), .limit = (most)})

void *item_set_find(const struct item_set *item_set, uint64_t key);
/* A new, zeroed item, which never moves. NULL when there is no room. */
void *item_set_add(struct item_set *item_set, uint64_t key);
/* Fills `top` with the items that weigh most, heaviest first, leaving out those that weigh 0. Returns how many. */
size_t item_set_top(const struct item_set *item_set, uint64_t (*weigh)(const void *item), void **top, size_t most);
void item_set_free(struct item_set *item_set); /* Leaves it empty and usable. */

/* Keys are made by chaining these. */
uint64_t key_with_bytes(uint64_t key, const void *bytes, size_t size);
uint64_t key_with_text(uint64_t key, const char *text);
uint64_t key_with_number(uint64_t key, uint64_t number);
