/* manifest_cache.h: every provider's manifests, and which one describes a record. A zeroed cache is empty. */
#pragma once
#include "format/etl/manifest.h"

/* Beyond either limit, the manifest that was used longest ago is dropped. */
#define ETL_MANIFEST_CACHE_BYTES (64u << 20)
#define ETL_MAX_MANIFEST_VERSIONS 32 /* Of one provider. */

struct etl_manifest_cache {
    struct id_map providers; /* To the newest of a list of manifests. */
    struct id_map senders;   /* From a provider and a process to the hash of the manifest that it sent. */
    size_t bytes;
    uint64_t uses;
};

uint64_t etl_provider_key(const struct guid *provider);

/* Takes over a manifest. Returns it, or the equal one that was there already; NULL when out of memory. */
struct etl_manifest *etl_cache_add(struct etl_manifest_cache *cache, struct etl_manifest *manifest);
/* Takes over a description, which joins its provider's manifest without XML. False when out of memory. */
bool etl_cache_add_schema(struct etl_manifest_cache *cache, struct schema *schema);
/* Notes that a process sent this manifest. Unless `replace` is set, what was noted before stays. */
void etl_cache_note_sender(struct etl_manifest_cache *cache, struct etl_manifest *manifest, uint32_t pid, bool replace);
void etl_cache_free(struct etl_manifest_cache *cache);

/* The provider's newest manifest, from which `older` leads to the rest, or NULL. */
struct etl_manifest *etl_cache_newest(const struct etl_manifest_cache *cache, const struct guid *provider);
struct etl_manifest *etl_cache_version(const struct etl_manifest_cache *cache, const struct guid *provider,
                                       uint64_t hash);
/* Of several versions, the one that the record's process sent is preferred, then one that fits the payload exactly.
 * NULL when none has the event. */
struct schema *etl_cache_describe(struct etl_manifest_cache *cache, const struct etl_record *record, uint32_t id);
