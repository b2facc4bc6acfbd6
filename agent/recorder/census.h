/* census.h: the event types seen so far, by name, with counts and field names. It is bounded. */
#pragma once
#include "base/id_map.h"
#include "recorder/router.h"

struct census_entry {
    struct schema *schema; /* The latest of that name. */
    uint64_t events, bytes;
};

/* A zeroed census is empty. */
struct census {
    struct id_map entries;
    size_t footprint;
};

/* The entry for the schema's name, which lasts as long as the census. NULL when the census is full. */
struct census_entry *census_enter(struct census *census, const struct schema *schema);
json_t *census_to_json(const struct census *census);
void census_traffic(const struct census *census, enum session_kind session, struct traffic *out);
void census_free(struct census *census);
