/* catalog.h: a bounded set of items of one size, found by key and listed in the order in which they came. */
#pragma once
#include "base/id_map.h"

struct catalog {
    size_t item_size, limit;
    void **items;
    size_t count, capacity;
    struct id_map by_key;
};

#define CATALOG_OF(type, most) ((struct catalog){.item_size = sizeof(type), .limit = (most)})

void *catalog_find(const struct catalog *catalog, uint64_t key);
/* A new, zeroed item, which never moves. NULL when there is no room. */
void *catalog_add(struct catalog *catalog, uint64_t key);
/* Fills `top` with the items that weigh most, heaviest first, leaving out those that weigh 0. Returns how many. */
size_t catalog_top(const struct catalog *catalog, uint64_t (*weigh)(const void *item), void **top, size_t most);
void catalog_free(struct catalog *catalog); /* Leaves it empty and usable. */

/* Keys are made by chaining these. */
uint64_t key_with_bytes(uint64_t key, const void *bytes, size_t size);
uint64_t key_with_text(uint64_t key, const char *text);
uint64_t key_with_number(uint64_t key, uint64_t number);
