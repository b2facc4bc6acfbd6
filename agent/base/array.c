#include "base/array.h"
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

bool array_reserve(void *items_address, size_t *capacity, size_t wanted, size_t item_size)
{
    if (wanted <= *capacity)
        return true;
    if (wanted > SIZE_MAX / 4 / item_size)
        return false;
    size_t grown = GREATER(GREATER(wanted, *capacity * 2), 4);
    char *items;
    memcpy(&items, items_address, sizeof items);
    items = realloc(items, grown * item_size);
    if (!items)
        return false;
    memset(items + *capacity * item_size, 0, (grown - *capacity) * item_size);
    memcpy(items_address, &items, sizeof items);
    *capacity = grown;
    return true;
}
