#include "report/catalog.h"
#include "base/array.h"
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

void *catalog_find(const struct catalog *catalog, uint64_t key)
{
    return id_map_get(&catalog->by_key, key);
}

void *catalog_add(struct catalog *catalog, uint64_t key)
{
    if (catalog->count == catalog->limit || !ARRAY_RESERVE(catalog->items, catalog->capacity, catalog->count + 1))
        return NULL;
    void *item = calloc(1, catalog->item_size);
    if (!item || !id_map_put(&catalog->by_key, key, item)) {
        free(item);
        return NULL;
    }
    return catalog->items[catalog->count++] = item;
}

size_t catalog_top(const struct catalog *catalog, uint64_t (*weigh)(const void *item), void **top, size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        uint64_t weight = weigh(catalog->items[i]);
        size_t at = count;
        while (at > 0 && weigh(top[at - 1]) < weight)
            at--;
        if (weight == 0 || at == most)
            continue;
        count = LESSER(count + 1, most);
        memmove(top + at + 1, top + at, (count - 1 - at) * sizeof *top);
        top[at] = catalog->items[i];
    }
    return count;
}

void catalog_free(struct catalog *catalog)
{
    id_map_free(&catalog->by_key, free);
    free(catalog->items);
    *catalog = (struct catalog){.item_size = catalog->item_size, .limit = catalog->limit};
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
