/* id_map.h: a hash map from 64-bit keys to non-NULL pointers, which it does not own. A zeroed map is empty. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct id_map_slot {
    uint64_t key;
    void *value;
};

struct id_map {
    struct id_map_slot *slots;
    size_t count, capacity;
};

void *id_map_get(const struct id_map *map, uint64_t key);
/* Adds or replaces. False when out of memory. */
bool id_map_put(struct id_map *map, uint64_t key, void *value);
/* Returns what was there, or NULL. */
void *id_map_remove(struct id_map *map, uint64_t key);
/* Visits every entry, from *position = 0 until NULL. The map must not change meanwhile. key may be NULL. */
void *id_map_next(const struct id_map *map, size_t *position, uint64_t *key);
/* Removes each entry for which `drop` returns true; `drop` may free the value but not touch the map. */
void id_map_sweep(struct id_map *map, bool (*drop)(void *value, void *context), void *context);
/* Calls free_value, if given, on each value, and leaves the map empty and usable. */
void id_map_free(struct id_map *map, void (*free_value)(void *));
