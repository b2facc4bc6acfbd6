#include "analysis/item_set.h"
#include "base/array.h"
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

void *item_set_find(const struct item_set *item_set, uint64_t key)
{
    return id_map_get(&item_set->by_key, key);
}

void *item_set_add(struct item_set *item_set, uint64_t key)
{
    if (item_set->count == item_set->limit || !ARRAY_RESERVE(item_set->items, item_set->capacity, item_set->count + 1))
        return NULL;
    void *item = calloc(1, item_set->item_size);
    if (!item || !id_map_put(&item_set->by_key, key, item)) {
        free(item);
        return NULL;
    }
    return item_set->items[item_set->count++] = item;
}

size_t item_set_top(const struct item_set *item_set, uint64_t (*weigh)(const void *item), void **top, size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i < item_set->count; i++) {
        uint64_t weight = weigh(item_set->items[i]);
        size_t at = count;
        while (at > 0 && weigh(top[at - 1]) < weight)
            at--;
        if (weight == 0 || at == most)
            continue;
        count = LESSER(count + 1, most);
        memmove(top + at + 1, top + at, (count - 1 - at) * sizeof *top);
        top[at] = item_set->items[i];
    }
    return count;
}

void item_set_free(struct item_set *item_set)
{
    id_map_free(&item_set->by_key, free);
    free(item_set->items);
    *item_set = (struct item_set){.item_size = item_set->item_size, .limit = item_set->limit};
}

uint64_t key_with_bytes(uint64_t key, const void *bytes, size_t size)
{
    return XXH3_64bits_withSeed(bytes, size, key);
}

uint64_t key_with_text(uint64_t key, const char *text)
{
    return key_with_bytes(key, text, strlen(text));
}

uint64_t key_with_number(uint64_t key, uint64_t number)
{
    return key_with_bytes(key, &number, sizeof number);
}
