#include "base/id_map.h"
#include <stdlib.h>

static size_t home_of(const struct id_map *map, uint64_t key)
{
    key = (key ^ (key >> 32)) * UINT64_C(0x9E3779B97F4A7C15);
    return (size_t)(key >> 32) & (map->capacity - 1);
}

/* The key's slot, or the free one where it would go. */
static struct id_map_slot *slot_of(const struct id_map *map, uint64_t key)
{
    size_t at = home_of(map, key);
    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

void *id_map_get(const struct id_map *map, uint64_t key)
{
    return map->count ? slot_of(map, key)->value : NULL;
}

static bool grow(struct id_map *map)
{
    struct id_map grown = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *slot_of(&grown, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = grown;
    return true;
}

bool id_map_put(struct id_map *map, uint64_t key, void *value)
{
    if (map->count * 3 >= map->capacity * 2 && !grow(map))
        return false;
    struct id_map_slot *slot = slot_of(map, key);
    if (!slot->value)
        map->count++;
    *slot = (struct id_map_slot){key, value};
    return true;
}

/* Moves later entries back into the hole, so that no search stops short of them. */
static void vacate(struct id_map *map, size_t hole)
{
    size_t mask = map->capacity - 1;
    for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        if (((at - home_of(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;
}

void *id_map_remove(struct id_map *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    struct id_map_slot *slot = slot_of(map, key);
    void *value = slot->value;
    if (value)
        vacate(map, (size_t)(slot - map->slots));
    return value;
}

void *id_map_next(const struct id_map *map, size_t *position, uint64_t *key)
{
    while (*position < map->capacity) {
        const struct id_map_slot *slot = &map->slots[(*position)++];
        if (!slot->value)
            continue;
        if (key)
            *key = slot->key;
        return slot->value;
    }
    return NULL;
}

void id_map_sweep(struct id_map *map, bool (*drop)(void *value, void *context), void *context)
{
    if (!map->count)
        return;
    /* From a free slot on, no entry can move back past the start and be visited twice. */
    size_t start = 0;
    while (map->slots[start].value)
        start++;
    for (size_t step = 1; step < map->capacity; step++) {
        size_t at = (start + step) & (map->capacity - 1);
        while (map->slots[at].value && drop(map->slots[at].value, context))
            vacate(map, at);
    }
}

void id_map_free(struct id_map *map, void (*free_value)(void *))
{
    for (size_t i = 0; free_value && i < map->capacity; i++)
        if (map->slots[i].value)
            free_value(map->slots[i].value);
    free(map->slots);
    *map = (struct id_map){0};
}
