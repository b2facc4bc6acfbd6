/* process_names.h: which process had a pid when, for a trace with no kernel events to tell. A zeroed set is empty.
 *
 * Saved names are text: ETL_PROCESS_NAMES_HEADER, then lines of pid, from, until and name with tabs between them. */
#pragma once
#include "base/buffer.h"
#include "base/id_map.h"

#define ETL_PROCESS_NAMES_FILE "trace.processes.txt"
#define ETL_PROCESS_NAMES_HEADER "flightrec-processes 1\n"

/* One process's hold on a pid. */
struct etl_tenure {
    uint32_t pid;
    int64_t from, until; /* `until` is TIME_NEVER when its end was not seen. */
    const char *name;
};

struct etl_process_names {
    char *text;                 /* The names point into it. */
    struct etl_tenure *tenures; /* By `from`. */
    size_t count, capacity, begun;
    struct id_map latest; /* From a pid to the last of its tenures that has begun. */
};

void etl_process_names_write(struct buffer *lines, const struct etl_tenure *tenure);
/* Replaces the set. Text that is not such fails with CAUSE_DAMAGED, and the lines before the fault are kept. */
bool etl_process_names_load(struct etl_process_names *names, const void *data, size_t size, struct error *err);
/* Ask in time order. NULL when no process is known to have had the pid then. */
const char *etl_process_names_find(struct etl_process_names *names, uint32_t pid, int64_t time);
void etl_process_names_free(struct etl_process_names *names); /* Leaves it empty and usable. */
