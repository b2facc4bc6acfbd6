#include "base/string_list.h"
#include "base/array.h"
#include "base/buffer.h"
#include "base/text.h"
#include <stdlib.h>

static bool adopt(struct string_list *list, char *text)
{
    if (!text || !ARRAY_RESERVE(list->items, list->capacity, list->count + 2)) {
        free(text);
        return false;
    }
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
    return true;
}

bool string_list_add(struct string_list *list, const char *text)
{
    return adopt(list, text_copy(text));
}

bool string_list_add_once(struct string_list *list, const char *text)
{
    return string_list_has(list, text) || string_list_add(list, text);
}

bool string_list_addf(struct string_list *list, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return adopt(list, buffer_take(&text));
}

bool string_list_merge(struct string_list *list, const struct string_list *other)
{
    for (size_t i = 0; i < other->count; i++)
        if (!string_list_add_once(list, other->items[i]))
            return false;
    return true;
}

bool string_list_has(const struct string_list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

static int compare_items(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void string_list_sort(struct string_list *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare_items);
}

void string_list_free(struct string_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct string_list){0};
}
