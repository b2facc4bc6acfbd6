/* sample_table.h: every CPU sample, for the flame graph. None is dropped: where they are too many, like ones that lie
 * close in time are added up, though never across the incident's start or end. */
#pragma once
#include "report/incident_scope.h"
#include "report/stack_pool.h"

struct sample_table {
    const struct walker *walker;
    const struct incident_scope *incident;
    struct stack_pool *stacks;
    struct item_set cells;
    unsigned coarseness;
    bool failed;
};

struct sample_table sample_table_begin(const struct walker *walker, const struct incident_scope *incident,
                                       struct stack_pool *stacks);
void sample_table_add(struct sample_table *table, const struct sample *sample);
/* Sets "samples": [first time, time to the last, count, microseconds of CPU, stack, pid, tid, request], and
 * "has_every_thread". When that is false, only the incident's request is still told apart, and no thread. */
bool sample_table_describe(const struct sample_table *table, json_t *data);
void sample_table_free(struct sample_table *table);
