/* event_types.h: what a record's header and metadata alone say of its type, cached. A zeroed set is empty. */
#pragma once
#include "base/id_map.h"
#include "format/etl/kernel.h"

#define ETL_TYPE_CACHE_BYTES (16u << 20) /* Beyond this the cache starts afresh. */
#define ETL_MAX_PROVIDER_NAMES 4096

struct etl_type {
    struct schema *schema; /* is_raw unless the layout is built in or travels with the record. */
    struct etl_kernel_type kernel;
    enum session_kind session;
    bool was_asked_about; /* The decoder's own. */
};

struct etl_types {
    struct id_map types, provider_names;
    size_t bytes;
};

/* The id that the record's schema has: a classic event's is its opcode. */
uint32_t etl_record_id(const struct etl_record *record);
/* Lasts until the next call on the set. NULL when out of memory. */
struct etl_type *etl_types_get(struct etl_types *types, const struct etl_record *record);
/* For the events that do not name their provider. False when out of memory. */
bool etl_types_name_provider(struct etl_types *types, const struct guid *provider, const char *name);
void etl_types_free(struct etl_types *types);
