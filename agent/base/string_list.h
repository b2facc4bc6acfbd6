/* string_list.h: an ordered list that owns its strings. A zeroed list is empty.
 * `items` is NULL or NULL-ended, so it can serve as argv. */
#pragma once
#include "base/error.h"
#include <stddef.h>

struct string_list {
    char **items;
    size_t count, capacity;
};

/* Each returns false when out of memory. */
bool string_list_add(struct string_list *list, const char *text);
bool string_list_add_once(struct string_list *list, const char *text);
bool string_list_addf(struct string_list *list, const char *format, ...) PRINTF_LIKE(2, 3);
/* Adds those of other's strings that the list lacks. */
bool string_list_merge(struct string_list *list, const struct string_list *other);

bool string_list_has(const struct string_list *list, const char *text);
void string_list_sort(struct string_list *list);
void string_list_free(struct string_list *list); /* Leaves it empty and usable. */
