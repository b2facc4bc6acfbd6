/* manifest.h: one provider's instrumentation manifest, as a schema for each of its events. */
#pragma once
#include "base/id_map.h"
#include "format/etl/decoder.h"

#define ETL_MAX_MANIFEST_FOOTPRINT (48u << 20)
#define ETL_MAX_MANIFEST_PROVIDERS 64

struct etl_manifest_event {
    struct schema *schema;
    /* EventSource declares an enum at its own size but, on one of its paths, writes at least 4 bytes.
     * This is that layout, or NULL where it is the same. */
    struct schema *widened;
};

struct etl_manifest {
    struct guid provider;
    char *provider_name;
    char *xml; /* NULL for one that is gathered from descriptions. */
    size_t xml_size;
    uint64_t hash; /* Of the XML. */
    struct id_map events;
    size_t footprint;
    /* The cache's own. */
    struct etl_manifest *older;
    uint64_t last_used;
};

/* Parses UTF-8 and links a manifest for each provider in it through `older`. An event with a type that is unknown
 * is left out. Fails with CAUSE_DAMAGED when it is malformed, has no provider or is past a limit. */
struct etl_manifest *etl_manifest_parse(const char *xml, size_t size, struct error *err);
/* One with no events yet. NULL when out of memory. */
struct etl_manifest *etl_manifest_create(const struct guid *provider, const char *name);
void etl_manifest_free(struct etl_manifest *manifest); /* Only this one. Accepts NULL. */

/* Takes over the references, even on failure. The first event with an id and version stays. */
bool etl_manifest_add(struct etl_manifest *manifest, struct etl_manifest_event event);
const struct etl_manifest_event *etl_manifest_find(const struct etl_manifest *manifest, uint32_t id, uint8_t version);

/* Appends XML that parses back to the same schemas, less their labels. */
void etl_manifest_write(const struct etl_manifest *manifest, struct buffer *out);
