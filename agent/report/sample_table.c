#include "report/sample_table.h"
#include "analysis/documents.h"
#include "base/array.h"
#include "base/timestamp.h"
#include "base/units.h"

#define MAX_CELLS 30000
/* Each step of coarseness halves the number of bins, until there is one. After that, new stacks lose their frames. */
enum { WITHOUT_THREADS = 9, ONE_BIN = 16 };

struct cell {
    int64_t first, last, cpu;
    uint64_t count, request;
    uint32_t pid, tid;
    int32_t stack;
};

struct sample_table sample_table_begin(const struct walker *walker, const struct incident_scope *incident,
                                       struct stack_pool *stacks)
{
    return (struct sample_table){walker, incident, stacks, .cells = ITEM_SET_OF(struct cell, SIZE_MAX)};
}

static uint64_t key_of(const struct sample_table *table, const struct cell *cell)
{
    const struct walker *walker = table->walker;
    uint64_t width = ((uint64_t)time_between(walker->first, walker->last) >> ONE_BIN) + 1;
    uint64_t bin = (uint64_t)time_between(walker->first, cell->first) / width >> table->coarseness;
    uint64_t zone = (uint64_t)(cell->first >= table->incident->from) + (cell->first > table->incident->to);
    const uint64_t parts[] = {bin, zone, cell->request, cell->pid, cell->tid, (uint32_t)cell->stack};
    return key_with_bytes(0, parts, sizeof parts);
}

static void put(struct sample_table *table, struct cell cell)
{
    if (table->coarseness >= WITHOUT_THREADS) {
        cell.tid = EVENT_NO_ID;
        cell.request = cell.request == table->incident->request ? cell.request : 0;
    }
    struct cell *known = item_set_find(&table->cells, key_of(table, &cell));
    if (!known && table->cells.count >= MAX_CELLS) {
        cell.stack = NO_STACK;
        cell.pid = table->cells.count >= MAX_CELLS + MAX_CELLS / 4 ? EVENT_NO_ID : cell.pid;
        known = item_set_find(&table->cells, key_of(table, &cell));
    }
    if (known) {
        known->first = LESSER(known->first, cell.first);
        known->last = GREATER(known->last, cell.last);
        known->cpu = time_add(known->cpu, cell.cpu);
        known->count += cell.count;
    } else if ((known = item_set_add(&table->cells, key_of(table, &cell)))) {
        *known = cell;
    } else {
        table->failed = true;
    }
}

static void coarsen(struct sample_table *table)
{
    struct item_set finer = table->cells;
    table->cells = ITEM_SET_OF(struct cell, SIZE_MAX);
    table->coarseness++;
    for (size_t i = 0; i < finer.count; i++)
        put(table, *(const struct cell *)finer.items[i]);
    item_set_free(&finer);
}

void sample_table_add(struct sample_table *table, const struct sample *sample)
{
    const struct event *event = sample->event;
    if (event->tid == 0) /* An idle CPU whose process is unknown. */
        return;
    while (table->cells.count >= MAX_CELLS && table->coarseness < ONE_BIN)
        coarsen(table);
    int32_t stack = stack_pool_add(table->stacks, symbols_stack(table->walker->input, event),
                                   incident_scope_is_near(table->incident, event->time));
    put(table,
        (struct cell){event->time, event->time, sample->period, 1, sample->request, event->pid, event->tid, stack});
}

bool sample_table_describe(const struct sample_table *table, json_t *data)
{
    json_t *list = json_array();
    int failures = table->failed;
    for (size_t i = 0; i < table->cells.count; i++) {
        const struct cell *cell = table->cells.items[i];
        failures |= json_array_append_new(
            list, json_pack("[IIIIiooI]", (json_int_t)time_between(table->walker->focus, cell->first),
                            (json_int_t)time_between(cell->first, cell->last), (json_int_t)cell->count,
                            (json_int_t)(cell->cpu / MICROSECOND), cell->stack, json_from_id(cell->pid),
                            json_from_id(cell->tid), request_number(cell->request)));
    }
    json_t *members = json_pack("{so sb}", "samples", list, "has_every_thread", table->coarseness < WITHOUT_THREADS);
    return json_object_update_new(data, members) == 0 && !failures;
}

void sample_table_free(struct sample_table *table)
{
    item_set_free(&table->cells);
}
