#include "analysis/records.h"
#include "analysis/documents.h"
#include "analysis/frames.h"
#include "base/array.h"
#include <math.h>
#include <stdlib.h>

#define DEEPEST_STACK 100
#define FIELD_CAPACITY 600
#define MOST_FIELDS 12
#define LOT_SCALE 1e15 /* Lots are logarithms, and scores are integers. */

struct pile pile_of(size_t most)
{
    return (struct pile){.ranking = RANKING_OF(struct record, most)};
}

bool pile_would_keep(struct pile *pile, int64_t score)
{
    pile->has_overflowed |= pile->ranking.count == pile->ranking.limit;
    return !pile->has_overflowed || score > pile->ranking.scores.entries[0].time;
}

void pile_offer(struct pile *pile, int64_t score, struct record *record)
{
    struct record dropped = *record;
    if (pile_would_keep(pile, score)) {
        size_t count = pile->ranking.count;
        if (pile->has_overflowed)
            dropped = ((struct record *)pile->ranking.items)[pile->ranking.scores.entries[0].payload];
        ranking_offer(&pile->ranking, score, record);
        if (pile->ranking.count > count)
            return;
    }
    record_free(&dropped);
}

/* Priority sampling (Duffield, Lund and Thorup): the chance over a number drawn from (0, 1]. */
int64_t record_lot(const struct record *record)
{
    double drawn = ((double)(key_with_number(record->tid, (uint64_t)record->start) >> 11) + 1) / 0x1p53;
    return (int64_t)(log(record->chance / drawn) * LOT_SCALE);
}

void pile_make_up_weights(struct pile *pile)
{
    struct record *records = pile->ranking.items;
    for (size_t i = 0; pile->has_overflowed && i < pile->ranking.count; i++)
        records[i].weight *= fmax(1, exp((double)pile->ranking.scores.entries[0].time / LOT_SCALE) / records[i].chance);
}

void pile_free(struct pile *pile)
{
    for (size_t i = 0; i < pile->ranking.count; i++)
        record_free((struct record *)pile->ranking.items + i);
    ranking_free(&pile->ranking);
}

static json_t *json_from_scalar(const struct value *value)
{
    char text[FIELD_CAPACITY + 1] = "";
    switch (value->kind) {
    case VALUE_BOOL:
        return json_boolean(value->boolean);
    case VALUE_INT:
        return json_integer(value->integer);
    case VALUE_FLOAT:
        return json_real(value->real);
    case VALUE_TEXT:
        if (value->text.size > 0)
            memcpy(text, value->text.data, LESSER(value->text.size, FIELD_CAPACITY));
        return json_from_long_text(text, FIELD_CAPACITY);
    default:
        return NULL;
    }
}

void record_add_fields(struct record *record, const struct event *event, struct buffer *scratch)
{
    struct value_walk walk = event_fields(event);
    struct value value;
    const char *name;
    if (!record->fields)
        record->fields = json_object();
    for (size_t i = 0; i < MOST_FIELDS && value_next(&walk, &name, scratch, &value); i++)
        json_object_set_new(record->fields, name, json_from_scalar(&value));
}

/* From 1, or 0 when out of memory. */
static uint32_t index_of_frame(struct stack_table *table, uint64_t key, const struct symbol *symbol)
{
    static const char *const kinds[] = {[SYMBOL_UNKNOWN] = "unknown",
                                        [SYMBOL_MANAGED] = "managed",
                                        [SYMBOL_NATIVE] = "native",
                                        [SYMBOL_KERNEL] = "kernel"};
    uint32_t *index = id_map_get(&table->by_key, key);
    if (index)
        return *index;
    if (!table->frames)
        table->frames = json_array();
    json_t *frame = json_pack("{so sb ss}", "name", json_from_long_text(symbol->name, FIELD_CAPACITY), "own",
                              symbol->is_application, "kind", kinds[symbol->kind]);
    if (json_array_append_new(table->frames, frame) != 0 || !(index = malloc(sizeof *index)))
        return 0;
    *index = (uint32_t)json_array_size(table->frames);
    if (id_map_put(&table->by_key, key, index))
        return *index;
    free(index);
    return 0;
}

static void push_frame(struct record *record, uint32_t index)
{
    if (index)
        record->stack[++record->stack[0]] = index;
}

/* Past the limit, the application's innermost frame is still kept. */
void record_set_stack(struct record *record, struct stack_table *table, struct symbol_stack stack)
{
    if (stack.count == 0 || record->stack)
        return;
    record->stack = calloc(LESSER(stack.count, DEEPEST_STACK) + 2, sizeof *record->stack);
    bool has_own = false;
    for (size_t i = 0; record->stack && i < stack.count; i++) {
        const struct symbol *symbol = stack.frames[i];
        if (i < DEEPEST_STACK || (!has_own && symbol->is_application))
            push_frame(record, index_of_frame(table, symbol->id, symbol));
        has_own |= symbol->is_application;
    }
}

void record_set_method(struct record *record, struct stack_table *table, const char *method)
{
    struct buffer name = {0};
    frame_append_as_written(&name, method);
    struct symbol symbol = {
        .kind = SYMBOL_MANAGED, .is_application = !frame_is_dotnet_library(method), .name = buffer_text(&name)};
    if ((record->stack = calloc(2, sizeof *record->stack)))
        push_frame(record, index_of_frame(table, key_with_text(0, method), &symbol));
    buffer_free(&name);
}

void record_free(struct record *record)
{
    json_decref(record->name);
    json_decref(record->fields);
    free(record->stack);
}

void stack_table_free(struct stack_table *table)
{
    json_decref(table->frames);
    id_map_free(&table->by_key, free);
}
