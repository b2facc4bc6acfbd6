/* name_table.h: what an id stands for at present: a process's name, a thread's process, a file's path.
 * An entry outlasts its subject, for the sake of late records, until its id is reused or the room is needed. */
#pragma once
#include "base/id_map.h"

struct etl_name {
    uint64_t last_used;
    uint32_t number;
    bool has_ended;
    char text[];
};

/* Zero it and set `limit`. */
struct etl_name_table {
    struct id_map entries;
    size_t bytes, limit;
    uint64_t uses;
};

/* Lasts until the table is next changed. NULL when the id is unknown. */
const struct etl_name *etl_names_get(struct etl_name_table *table, uint64_t id);
/* Adds or replaces. False when out of memory. */
bool etl_names_put(struct etl_name_table *table, uint64_t id, uint32_t number, const char *text, bool has_ended);
bool etl_names_are_full(const struct etl_name_table *table);
void etl_names_free(struct etl_name_table *table);
