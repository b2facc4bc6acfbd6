#include "format/etl/manifest.h"
#include "base/text.h"
#include <stdlib.h>

#define MAP_ENTRY_COST 64

static uint64_t event_key(uint32_t id, uint8_t version)
{
    return (uint64_t)id << 8 | version;
}

struct etl_manifest *etl_manifest_create(const struct guid *provider, const char *name)
{
    struct etl_manifest *manifest = calloc(1, sizeof *manifest);
    if (!manifest || !(manifest->provider_name = text_copy(name))) {
        free(manifest);
        return NULL;
    }
    manifest->provider = *provider;
    manifest->footprint = sizeof *manifest + strlen(name);
    return manifest;
}

static void release_schemas(struct etl_manifest_event *event)
{
    schema_release(event->schema);
    schema_release(event->widened);
}

static void free_event(void *event)
{
    release_schemas(event);
    free(event);
}

void etl_manifest_free(struct etl_manifest *manifest)
{
    if (!manifest)
        return;
    id_map_free(&manifest->events, free_event);
    free(manifest->provider_name);
    free(manifest->xml);
    free(manifest);
}

bool etl_manifest_add(struct etl_manifest *manifest, struct etl_manifest_event event)
{
    uint64_t key = event_key((uint32_t)event.schema->id, event.schema->version);
    bool is_known = id_map_get(&manifest->events, key);
    struct etl_manifest_event *entry = is_known ? NULL : malloc(sizeof *entry);
    if (!entry || !id_map_put(&manifest->events, key, entry)) {
        release_schemas(&event);
        free(entry);
        return is_known;
    }
    *entry = event;
    manifest->footprint += MAP_ENTRY_COST + event.schema->footprint + (event.widened ? event.widened->footprint : 0);
    return true;
}

const struct etl_manifest_event *etl_manifest_find(const struct etl_manifest *manifest, uint32_t id, uint8_t version)
{
    return id_map_get(&manifest->events, event_key(id, version));
}
