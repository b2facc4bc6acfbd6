#include "snapshot/catalog.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "os/file.h"
#include "snapshot/contents.h"
#include "snapshot/manifest.h"
#include <stdlib.h>
#include <xxhash.h>

static void entry_free(struct catalog_entry *entry)
{
    free(entry->id);
    free(entry->claims);
}

void catalog_remove_last(struct catalog *catalog)
{
    entry_free(&catalog->entries[--catalog->count]);
}

void catalog_free(struct catalog *catalog)
{
    while (catalog->count)
        catalog_remove_last(catalog);
    free(catalog->entries);
    *catalog = (struct catalog){0};
}

static void add_claim(struct catalog_entry *entry, const json_t *firing)
{
    const char *rule = json_text_of(firing, "rule");
    struct claim claim = {
        /* Seeded so that a rule which happens to be named like the recovered ones is not one of them. */
        .rule = XXH3_64bits_withSeed(rule, strlen(rule), entry->kind == SNAPSHOT_RECOVERED),
        .worst = (uint32_t)json_count_of(firing, "worst"),
        .score = json_number_value(json_object_get(firing, "score")),
    };
    for (size_t i = 0; i < entry->claim_count; i++) {
        if (entry->claims[i].rule == claim.rule) {
            entry->claims[i].score = GREATER(entry->claims[i].score, claim.score);
            return;
        }
    }
    entry->claims[entry->claim_count++] = claim;
}

bool catalog_add(struct catalog *catalog, const char *id, const json_t *manifest, uint64_t bytes)
{
    const json_t *firings = json_object_get(manifest, "firings"), *firing;
    struct catalog_entry entry = {
        .id = text_copy(id),
        .sequence = (uint64_t)GREATER(json_count_of(manifest, "sequence"), 0),
        .bytes = bytes,
        .kind = manifest_kind(manifest),
        .is_unreadable = !manifest,
        .claims = calloc(json_array_size(firings) + 1, sizeof *entry.claims),
    };
    if (!entry.id || !entry.claims || !ARRAY_RESERVE(catalog->entries, catalog->capacity, catalog->count + 1)) {
        entry_free(&entry);
        return false;
    }
    text_put(entry.incident.text, sizeof entry.incident.text, json_text_of(manifest, "incident"));
    size_t index;
    json_array_foreach (firings, index, firing)
        add_claim(&entry, firing);
    catalog->entries[catalog->count++] = entry;
    return true;
}

/* 0 for anything without a manifest, which is someone else's. */
static uint64_t stamp_of(const char *path)
{
    char *manifest_path = path_join(path, SNAPSHOT_MANIFEST);
    struct file_info folder, manifest;
    bool is_there =
        manifest_path && path_describe(path, &folder, NULL) && path_describe(manifest_path, &manifest, NULL);
    free(manifest_path);
    if (!is_there)
        return 0;
    int64_t facts[] = {folder.modified, manifest.modified, (int64_t)manifest.size};
    return XXH3_64bits(facts, sizeof facts) | 1;
}

static bool add_from_disk(struct catalog *catalog, const char *path, uint64_t stamp)
{
    json_t *manifest = snapshot_read_manifest(path, NULL);
    bool added = catalog_add(catalog, path_name(path), manifest, contents_size(path));
    json_decref(manifest);
    if (added)
        catalog->entries[catalog->count - 1].stamp = stamp;
    return added;
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(((const struct catalog_entry *)a)->id, ((const struct catalog_entry *)b)->id);
}

static int compare_ages(const void *a, const void *b)
{
    const struct catalog_entry *left = a, *right = b;
    if (left->sequence != right->sequence)
        return left->sequence < right->sequence ? -1 : 1;
    return compare_ids(a, b);
}

static void sort_entries(struct catalog *catalog, int (*compare)(const void *, const void *))
{
    if (catalog->count)
        qsort(catalog->entries, catalog->count, sizeof *catalog->entries, compare);
}

static bool carry_over(struct catalog *catalog, struct catalog_entry *old)
{
    struct catalog_entry entry = *old;
    if (!ARRAY_RESERVE(catalog->entries, catalog->capacity, catalog->count + 1) || !(entry.id = text_copy(old->id)))
        return false;
    old->claims = NULL;
    catalog->entries[catalog->count++] = entry;
    return true;
}

/* `known` is sorted by id. */
static bool carry_over_or_read(struct catalog *catalog, struct catalog *known, const char *folder, char *id)
{
    char *path = path_join(folder, id);
    if (!path)
        return false;
    struct catalog_entry wanted = {.id = id, .stamp = stamp_of(path)};
    struct catalog_entry *old =
        known->count ? bsearch(&wanted, known->entries, known->count, sizeof wanted, compare_ids) : NULL;
    bool is_known = old && old->stamp == wanted.stamp && !old->is_unreadable;
    bool ok = !wanted.stamp || (is_known ? carry_over(catalog, old) : add_from_disk(catalog, path, wanted.stamp));
    free(path);
    return ok;
}

bool catalog_refresh(struct catalog *catalog, const char *folder, struct error *err)
{
    struct catalog known = *catalog;
    *catalog = (struct catalog){0};
    sort_entries(&known, compare_ids);
    struct string_list names = {0};
    struct error failure;
    bool refreshed = folder_list(folder, &names, &failure) || failure.cause == CAUSE_MISSING ||
                     error_set(err, failure.cause, "%s", failure.message);
    for (size_t i = 0; refreshed && i < names.count; i++)
        if (names.items[i][0] != '.')
            refreshed = carry_over_or_read(catalog, &known, folder, names.items[i]) || error_no_memory(err);
    sort_entries(catalog, compare_ages);
    string_list_free(&names);
    catalog_free(&known);
    return refreshed;
}

bool snapshot_list(const char *agent_dir, struct string_list *ids, struct error *err)
{
    struct catalog catalog = {0};
    char *folder = path_join(agent_dir, SNAPSHOT_FOLDER);
    bool listed = folder ? catalog_refresh(&catalog, folder, err) : error_no_memory(err);
    for (size_t i = 0; listed && i < catalog.count; i++)
        listed = string_list_add(ids, catalog.entries[i].id) || error_no_memory(err);
    catalog_free(&catalog);
    free(folder);
    if (!listed && err && err->cause == CAUSE_DENIED)
        error_advise(err, "snapshots are private, so run this as the user who runs the agent");
    return listed;
}
