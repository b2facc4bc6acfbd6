#include "script/event_catalog.h"
#include "base/text.h"
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define MAX_FOOTPRINT ((size_t)2 << 20)

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

/* A copy, since a reference would keep the router from seeing that the decoder has let go. */
static bool keep_schema(struct event_catalog *catalog, struct event_type_count *entry, const struct schema *schema)
{
    struct schema *copy = catalog->footprint + schema->footprint <= MAX_FOOTPRINT ? schema_create(schema, NULL) : NULL;
    if (!copy)
        return false;
    catalog->footprint += copy->footprint - (entry->schema ? entry->schema->footprint : 0);
    schema_release(entry->schema);
    entry->schema = copy;
    return true;
}

static void free_entry(void *value)
{
    struct event_type_count *entry = value;
    schema_release(entry->schema);
    free(entry);
}

struct event_type_count *event_catalog_enter(struct event_catalog *catalog, const struct schema *schema)
{
    uint64_t key = hash_text(schema->name, hash_text(schema->provider, 0));
    struct event_type_count *entry = id_map_get(&catalog->entries, key);
    if (entry) {
        if (schema->field_count > entry->schema->field_count)
            keep_schema(catalog, entry, schema);
        return entry;
    }
    entry = calloc(1, sizeof *entry);
    if (entry && (!keep_schema(catalog, entry, schema) || !id_map_put(&catalog->entries, key, entry))) {
        free_entry(entry);
        return NULL;
    }
    return entry;
}

static int busiest_first(const void *a, const void *b)
{
    const struct event_type_count *left = *(const struct event_type_count *const *)a,
                                  *right = *(const struct event_type_count *const *)b;
    if (left->events != right->events)
        return left->events < right->events ? 1 : -1;
    int order = strcmp(left->schema->provider, right->schema->provider);
    return order ? order : strcmp(left->schema->name, right->schema->name);
}

static json_t *entry_to_json(const struct event_type_count *entry)
{
    json_t *fields = json_array();
    for (uint32_t i = 0; i < entry->schema->field_count; i++)
        if (entry->schema->fields[i].name)
            json_array_append_new(fields, json_string(entry->schema->fields[i].name));
    return json_pack("{ss ss sI sI so so*}", "provider", entry->schema->provider, "event", entry->schema->name, "count",
                     (json_int_t)entry->events, "bytes", (json_int_t)entry->bytes, "fields", fields, "raw",
                     entry->schema->is_raw ? json_true() : NULL);
}

json_t *event_catalog_to_json(const struct event_catalog *catalog)
{
    const struct event_type_count **sorted = calloc(catalog->entries.count + 1, sizeof *sorted);
    if (!sorted)
        return NULL;
    size_t count = 0, position = 0;
    while ((sorted[count] = id_map_next(&catalog->entries, &position, NULL)))
        count++;
    qsort(sorted, count, sizeof *sorted, busiest_first);
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, entry_to_json(sorted[i]));
    free(sorted);
    return array;
}

void event_catalog_traffic(const struct event_catalog *catalog, enum session_kind session, struct traffic *out)
{
    *out = (struct traffic){0};
    struct id_map totals = {0};
    size_t position = 0;
    for (const struct event_type_count *entry; (entry = id_map_next(&catalog->entries, &position, NULL));) {
        if ((strcmp(entry->schema->provider, "kernel") == 0) != (session == SESSION_KERNEL))
            continue;
        out->bytes += entry->bytes;
        const char *name = session == SESSION_KERNEL ? entry->schema->name : entry->schema->provider;
        uint64_t key = hash_text(name, 0), *total = id_map_get(&totals, key);
        if (!total && (!(total = calloc(1, sizeof *total)) || !id_map_put(&totals, key, total))) {
            free(total);
            continue;
        }
        *total += entry->bytes;
        if (*total > out->noisiest_bytes) {
            out->noisiest_bytes = *total;
            text_put(out->noisiest, sizeof out->noisiest, name);
        }
    }
    id_map_free(&totals, free);
}

void event_catalog_free(struct event_catalog *catalog)
{
    id_map_free(&catalog->entries, free_entry);
    catalog->footprint = 0;
}
