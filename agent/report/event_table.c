#include "report/event_table.h"
#include "analysis/documents.h"
#include "base/array.h"
#include "base/units.h"
#include <stdlib.h>

#define MAX_ROWS 30000
#define BOOKKEEPING_ROWS 200 /* Of each such type, when not all events fit. */
#define FIELDS_CAPACITY 1000
#define MAX_NAMES 4000
/* Of a noisy type's rows, one in this many is for after the firing. */
#define AFTER_SHARE 5
#define NONE (-1)

uint64_t fair_share(const uint64_t *counts, size_t count, uint64_t room)
{
    uint64_t low = 1, high = room;
    while (low < high) {
        uint64_t share = (low + high + 1) / 2, given = 0;
        for (size_t i = 0; i < count; i++)
            given += LESSER(counts[i], share);
        if (given <= room)
            low = share;
        else
            high = share - 1;
    }
    return low;
}

bool event_table_begin(struct event_table *table, struct walker *walker, struct stack_pool *stacks)
{
    table->walker = walker;
    table->stacks = stacks;
    table->name_places = ITEM_SET_OF(json_int_t, MAX_NAMES);
    for (size_t i = 0; i < walker->types.count; i++) {
        const struct event_type *type = walker->types.items[i];
        bool gives_way = type->role == ROLE_BOOKKEEPING && walker->events > MAX_ROWS;
        table->to_keep[i] = gives_way ? LESSER(type->count, BOOKKEEPING_ROWS) : type->count;
    }
    uint64_t share = fair_share(table->to_keep, walker->types.count, MAX_ROWS);
    for (size_t i = 0; i < walker->types.count; i++) {
        const struct event_type *type = walker->types.items[i];
        uint64_t kept = table->to_keep[i] = LESSER(table->to_keep[i], share);
        uint64_t after = LESSER(type->count - type->count_before_focus, kept / AFTER_SHARE);
        table->to_skip[i] = type->count_before_focus - LESSER(type->count_before_focus, kept - after);
    }
    return (table->rows = json_array()) && (table->names = json_array());
}

static json_int_t place_of_name(struct event_table *table, const char *name)
{
    uint64_t key = key_with_text(0, name);
    json_int_t *place = item_set_find(&table->name_places, key);
    if (!place && (place = item_set_add(&table->name_places, key))) {
        bool is_added = json_array_append_new(table->names, json_from_long_text(name, NAME_CAPACITY)) == 0;
        *place = is_added ? (json_int_t)json_array_size(table->names) - 1 : NONE;
    }
    return place ? *place : NONE;
}

static json_int_t id_or_none(uint32_t id)
{
    return id == EVENT_NO_ID ? NONE : (json_int_t)id;
}

void event_table_offer(struct event_table *table, const struct event *event, const struct event_type *type)
{
    if (table->to_skip[type->index] > 0) {
        table->to_skip[type->index]--;
        return;
    }
    if (table->to_keep[type->index] == 0)
        return;
    table->to_keep[type->index]--;
    json_int_t process = event->process ? place_of_name(table, event->process) : NONE;
    json_int_t stack = stack_pool_add(table->stacks, symbols_stack(table->walker->input, event),
                                      llabs(time_between(event->time, table->walker->focus)) < SECOND);
    json_t *fields = json_from_long_text(fields_text(event, &table->scratch), FIELDS_CAPACITY);
    json_array_append_new(table->rows,
                          json_pack("[IIIIIoI]", (json_int_t)time_between(table->walker->focus, event->time),
                                    (json_int_t)type->index, id_or_none(event->pid), id_or_none(event->tid), process,
                                    fields, stack));
}

bool event_table_describe(const struct event_table *table, json_t *data)
{
    json_t *types = json_array();
    for (size_t i = 0; i < table->walker->types.count; i++) {
        const struct event_type *type = table->walker->types.items[i];
        json_array_append_new(types, json_pack("{ss ss sI sb}", "name", type->name, "session",
                                               session_kind_name(type->session), "count", (json_int_t)type->count,
                                               "is_plain", type->role == ROLE_NONE && type->derivers == 0));
    }
    return json_object_update_new(
               data, json_pack("{so sO sO}", "types", types, "names", table->names, "rows", table->rows)) == 0;
}

void event_table_free(struct event_table *table)
{
    json_decref(table->rows);
    json_decref(table->names);
    item_set_free(&table->name_places);
    text_scratch_free(&table->scratch);
}
