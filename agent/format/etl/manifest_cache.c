#include "format/etl/manifest_cache.h"
#include "event/value.h"
#include <stdlib.h>
#include <xxhash.h>

#define MAX_SENDERS 65536

uint64_t etl_provider_key(const struct guid *provider)
{
    return XXH3_64bits(provider, sizeof *provider);
}

static uint64_t sender_key(const struct guid *provider, uint32_t pid)
{
    return XXH3_64bits_withSeed(provider, sizeof *provider, pid);
}

struct etl_manifest *etl_cache_newest(const struct etl_manifest_cache *cache, const struct guid *provider)
{
    return id_map_get(&cache->providers, etl_provider_key(provider));
}

struct etl_manifest *etl_cache_version(const struct etl_manifest_cache *cache, const struct guid *provider,
                                       uint64_t hash)
{
    struct etl_manifest *manifest = etl_cache_newest(cache, provider);
    while (manifest && manifest->hash != hash)
        manifest = manifest->older;
    return manifest;
}

static void drop(struct etl_manifest_cache *cache, struct etl_manifest *manifest)
{
    uint64_t key = etl_provider_key(&manifest->provider);
    struct etl_manifest *newer = id_map_get(&cache->providers, key);
    if (newer == manifest) {
        if (!manifest->older || !id_map_put(&cache->providers, key, manifest->older))
            id_map_remove(&cache->providers, key);
    } else {
        while (newer->older != manifest)
            newer = newer->older;
        newer->older = manifest->older;
    }
    cache->bytes -= manifest->footprint;
    etl_manifest_free(manifest);
}

static struct etl_manifest *stalest_of(struct etl_manifest *list, struct etl_manifest *stalest, size_t *count)
{
    for (; list; list = list->older, ++*count)
        if (!stalest || list->last_used < stalest->last_used)
            stalest = list;
    return stalest;
}

/* The manifest used last always stays. */
static void keep_within_limits(struct etl_manifest_cache *cache, const struct guid *provider)
{
    size_t count = 0;
    struct etl_manifest *stalest = stalest_of(etl_cache_newest(cache, provider), NULL, &count);
    if (count > ETL_MAX_MANIFEST_VERSIONS)
        drop(cache, stalest);
    while (cache->bytes > ETL_MANIFEST_CACHE_BYTES) {
        size_t position = 0;
        stalest = NULL;
        count = 0;
        for (struct etl_manifest *list; (list = id_map_next(&cache->providers, &position, NULL));)
            stalest = stalest_of(list, stalest, &count);
        if (count < 2)
            return;
        drop(cache, stalest);
    }
}

struct etl_manifest *etl_cache_add(struct etl_manifest_cache *cache, struct etl_manifest *manifest)
{
    struct etl_manifest *known = etl_cache_version(cache, &manifest->provider, manifest->hash);
    manifest->older = etl_cache_newest(cache, &manifest->provider);
    if (known || !id_map_put(&cache->providers, etl_provider_key(&manifest->provider), manifest)) {
        etl_manifest_free(manifest);
        return known;
    }
    manifest->last_used = ++cache->uses;
    cache->bytes += manifest->footprint;
    keep_within_limits(cache, &manifest->provider);
    return manifest;
}

bool etl_cache_add_schema(struct etl_manifest_cache *cache, struct schema *schema)
{
    struct etl_manifest *manifest = etl_cache_version(cache, &schema->guid, 0);
    if (!manifest && (manifest = etl_manifest_create(&schema->guid, schema->provider)))
        manifest = etl_cache_add(cache, manifest);
    if (!manifest || manifest->footprint > ETL_MAX_MANIFEST_FOOTPRINT) {
        schema_release(schema);
        return manifest != NULL;
    }
    cache->bytes -= manifest->footprint;
    bool ok = etl_manifest_add(manifest, (struct etl_manifest_event){schema, NULL});
    cache->bytes += manifest->footprint;
    manifest->last_used = ++cache->uses;
    keep_within_limits(cache, &manifest->provider);
    return ok;
}

/* Only a preference is lost when this fails or forgets. */
void etl_cache_note_sender(struct etl_manifest_cache *cache, struct etl_manifest *manifest, uint32_t pid, bool replace)
{
    manifest->last_used = ++cache->uses;
    if (cache->senders.count >= MAX_SENDERS)
        id_map_free(&cache->senders, free);
    uint64_t key = sender_key(&manifest->provider, pid);
    uint64_t *hash = id_map_get(&cache->senders, key);
    if (hash) {
        *hash = replace ? manifest->hash : *hash;
    } else if ((hash = malloc(sizeof *hash))) {
        *hash = manifest->hash;
        if (!id_map_put(&cache->senders, key, hash))
            free(hash);
    }
}

static void free_list(void *value)
{
    for (struct etl_manifest *manifest = value, *older; manifest; manifest = older) {
        older = manifest->older;
        etl_manifest_free(manifest);
    }
}

void etl_cache_free(struct etl_manifest_cache *cache)
{
    id_map_free(&cache->providers, free_list);
    id_map_free(&cache->senders, free);
    cache->bytes = 0;
}

static bool fits_exactly(struct schema *schema, const struct etl_record *record)
{
    size_t size;
    struct event event = {.schema = schema,
                          .payload = record->payload.data,
                          .payload_size = (uint32_t)record->payload.size,
                          .pointer_size = record->pointer_size};
    return schema && event_measure(&event, &size) && size == record->payload.size;
}

struct choice {
    struct etl_manifest *manifest;
    struct schema *schema;
    int score;
};

static void consider(struct choice *best, struct etl_manifest *manifest, struct schema *schema, int score)
{
    if (schema && score > best->score)
        *best = (struct choice){manifest, schema, score};
}

struct schema *etl_cache_describe(struct etl_manifest_cache *cache, const struct etl_record *record, uint32_t id)
{
    /* Fitting outweighs the sender, whose id may since have passed to a process with another version. */
    enum { HAS_EVENT = 1, IS_SENDERS = 2, FITS = 4 };
    struct etl_manifest *newest = etl_cache_newest(cache, &record->provider);
    bool has_rivals = newest && newest->older;
    const uint64_t *sent = has_rivals ? id_map_get(&cache->senders, sender_key(&record->provider, record->pid)) : NULL;
    struct choice best = {0};
    for (struct etl_manifest *manifest = newest; manifest; manifest = manifest->older) {
        const struct etl_manifest_event *event = etl_manifest_find(manifest, id, record->version);
        if (!event)
            continue;
        int score = HAS_EVENT + (sent && *sent == manifest->hash ? IS_SENDERS : 0);
        bool fits = (has_rivals || event->widened) && fits_exactly(event->schema, record);
        consider(&best, manifest, event->schema, score + (fits ? FITS : 0));
        if (!fits && fits_exactly(event->widened, record))
            consider(&best, manifest, event->widened, score + FITS);
    }
    if (best.manifest)
        best.manifest->last_used = ++cache->uses;
    return best.schema;
}
