#include "format/etl/name_table.h"
#include <stdlib.h>
#include <string.h>

#define ENTRY_COST 64 /* The entry itself, its slot in the map and the allocator's share. */

struct sweep {
    struct etl_name_table *table;
    uint64_t used_before;
    bool spares_the_living;
};

static size_t cost_of(const struct etl_name *name)
{
    return ENTRY_COST + strlen(name->text);
}

static bool drop_if_stale(void *value, void *context)
{
    struct etl_name *name = value;
    const struct sweep *sweep = context;
    if (name->last_used >= sweep->used_before || (sweep->spares_the_living && !name->has_ended))
        return false;
    sweep->table->bytes -= cost_of(name);
    free(name);
    return true;
}

/* Frees a quarter of the table, so that sweeps are rare. What has ended goes first, and the stalest first. */
static void make_room(struct etl_name_table *table)
{
    for (int pass = 0; pass < 2; pass++) {
        for (uint64_t age = table->uses; table->bytes > table->limit / 4 * 3; age /= 2) {
            id_map_sweep(&table->entries, drop_if_stale, &(struct sweep){table, table->uses - age + 1, pass == 0});
            if (age == 0)
                break;
        }
    }
}

const struct etl_name *etl_names_get(struct etl_name_table *table, uint64_t id)
{
    struct etl_name *name = id_map_get(&table->entries, id);
    if (name)
        name->last_used = ++table->uses;
    return name;
}

bool etl_names_are_full(const struct etl_name_table *table)
{
    return table->bytes >= table->limit;
}

bool etl_names_put(struct etl_name_table *table, uint64_t id, uint32_t number, const char *text, bool has_ended)
{
    size_t size = strlen(text) + 1;
    struct etl_name *name = malloc(sizeof *name + size);
    if (!name)
        return false;
    *name = (struct etl_name){++table->uses, number, has_ended};
    memcpy(name->text, text, size);
    if (etl_names_are_full(table))
        make_room(table);
    struct etl_name *previous = id_map_get(&table->entries, id);
    if (!id_map_put(&table->entries, id, name)) {
        free(name);
        return false;
    }
    table->bytes += cost_of(name);
    table->bytes -= previous ? cost_of(previous) : 0;
    free(previous);
    return true;
}

void etl_names_free(struct etl_name_table *table)
{
    id_map_free(&table->entries, free);
    table->bytes = 0;
}
