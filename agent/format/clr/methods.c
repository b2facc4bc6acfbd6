#include "format/clr/methods.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "event/value.h"
#include "format/clr/layouts.h"
#include <stdlib.h>

#define MAX_BYTES (64 * MEGABYTE)

bool clr_names_a_method(const struct schema *schema)
{
    return (schema->id == 143 || schema->id == 144) &&
           (text_same(schema->provider, CLR_PROVIDER) || text_same(schema->provider, CLR_RUNDOWN_PROVIDER));
}

static void append_name_part(struct clr_methods *methods, const struct event *event, const char *field, uint8_t end)
{
    struct value part;
    if (event_field(event, field, &methods->scratch, &part) && part.kind == VALUE_TEXT)
        buffer_append(&methods->names, part.text.data, part.text.size);
    buffer_append_u8(&methods->names, end);
}

size_t clr_methods_footprint(const struct clr_methods *methods)
{
    return methods->names.size + methods->count * sizeof *methods->items;
}

/* `scope_field` may be NULL. */
static bool add_method(struct clr_methods *methods, const struct event *event, uint64_t start, uint64_t size,
                       const char *scope_field, const char *name_field)
{
    if (clr_methods_footprint(methods) > MAX_BYTES)
        return true;
    struct clr_method method = {start, (uint32_t)LESSER(size, UINT32_MAX), (uint32_t)methods->names.size};
    if (scope_field)
        append_name_part(methods, event, scope_field, '.');
    append_name_part(methods, event, name_field, '\0');
    if (methods->names.failed || !ARRAY_RESERVE(methods->items, methods->capacity, methods->count + 1))
        return false;
    methods->items[methods->count++] = method;
    methods->is_sorted = false;
    return true;
}

bool clr_methods_learn(struct clr_methods *methods, const struct event *event)
{
    int64_t start = 0, size = 0;
    return !event_integer(event, "MethodStartAddress", &start) || !event_integer(event, "MethodSize", &size) ||
           add_method(methods, event, (uint64_t)start, (uint64_t)size, "MethodNamespace", "MethodName");
}

bool clr_methods_learn_symbol(struct clr_methods *methods, const struct event *event)
{
    int64_t first = 0, last = 0;
    return !event_integer(event, "StartAddress", &first) || !event_integer(event, "EndAddress", &last) ||
           add_method(methods, event, (uint64_t)first, (uint64_t)last - (uint64_t)first + 1, NULL, "Name");
}

/* Of two methods at one address, the later learnt sorts last, and so is the one found. */
static int compare_methods(const void *left, const void *right)
{
    const struct clr_method *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->name_at > b->name_at) - (a->name_at < b->name_at);
}

bool clr_methods_name(struct clr_methods *methods, uint64_t address, struct buffer *out)
{
    if (!methods->is_sorted && methods->count)
        qsort(methods->items, methods->count, sizeof *methods->items, compare_methods);
    methods->is_sorted = true;

    size_t low = 0, high = methods->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (methods->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    /* A frame is a return address, so after a final call it lies just past the method's end. */
    if (low == 0 || address - methods->items[low - 1].start > methods->items[low - 1].size)
        return false;
    buffer_append_text(out, (const char *)methods->names.data + methods->items[low - 1].name_at);
    return true;
}

void clr_methods_free(struct clr_methods *methods)
{
    free(methods->items);
    buffer_free(&methods->names);
    buffer_free(&methods->scratch);
    *methods = (struct clr_methods){0};
}
