/* event_catalog.h: the event types seen so far, by name, with counts and field names. It is bounded. */
#pragma once
#include "base/id_map.h"
#include "event/coverage.h"
#include <jansson.h>

struct event_type_count {
    struct schema *schema; /* The latest of that name. */
    uint64_t events, bytes;
};

/* A zeroed catalog is empty. */
struct event_catalog {
    struct id_map entries;
    size_t footprint;
};

/* The entry for the schema's name, which lasts as long as the catalog. NULL when the catalog is full. */
struct event_type_count *event_catalog_enter(struct event_catalog *catalog, const struct schema *schema);
json_t *event_catalog_to_json(const struct event_catalog *catalog);
void event_catalog_traffic(const struct event_catalog *catalog, enum session_kind session, struct traffic *out);
void event_catalog_free(struct event_catalog *catalog);
