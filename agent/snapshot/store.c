#include "snapshot/store.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/platform.h"
#include "snapshot/admission.h"
#include "snapshot/contents.h"
#include "snapshot/manifest.h"
#include "snapshot/outbox.h"
#include "snapshot/retention.h"
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define RULE_PART_CAPACITY 49
#define ID_CAPACITY 128
#define UNFINISHED_PREFIX ".unfinished-"
#define REMOVED_PREFIX ".removed-"
#define COMMIT_PATIENCE (30 * SECOND) /* For a virus scanner to finish with the new files. */

struct snapshot_id {
    char text[ID_CAPACITY];
};

struct store {
    const struct settings *settings;
    char *folder;
    atomic_uint begun; /* store_begin's own; the rest is store_commit's. */
    struct catalog catalog;
    /* So that the id of a snapshot that gave way within the same second is not given out again. */
    struct snapshot_id last_stem;
    unsigned last_number;
};

bool store_remove_unfinished(const char *agent_dir, size_t *count, struct error *err)
{
    char *folder = path_join(agent_dir, SNAPSHOT_FOLDER);
    struct string_list names = {0};
    bool listed = folder ? !path_exists(folder) || folder_list(folder, &names, err) : error_no_memory(err);
    *count = 0;
    for (size_t i = 0; listed && i < names.count; i++) {
        /* The folder may be a link to a disk that has hidden files of its own. */
        const char *name = names.items[i];
        bool is_ours = text_starts_with(name, UNFINISHED_PREFIX) || text_starts_with(name, REMOVED_PREFIX);
        char *path = is_ours ? path_join(folder, name) : NULL;
        struct error failure;
        if (path && path_remove(path, &failure))
            ++*count;
        else if (path)
            log_warning("an unfinished snapshot is left over: %s", failure.message);
        free(path);
    }
    string_list_free(&names);
    free(folder);
    return listed;
}

/* It is renamed first, so that a crash cannot leave half of it under a finished name. */
static void remove_snapshot(const struct store *store, const char *id)
{
    char *path = path_join(store->folder, id), *hidden = text_format("%s/" REMOVED_PREFIX "%s", store->folder, id);
    struct error err;
    if (path && hidden ? path_rename(path, hidden, &err) && path_remove(hidden, &err) : error_no_memory(&err))
        log_info("removed snapshot %s, which gave way to others", id);
    else
        log_warning("snapshot %s should give way, but: %s", id, err.message);
    free(hidden);
    free(path);
}

static void remove_those_giving_way(const struct store *store)
{
    for (size_t i = 0; i < store->catalog.count; i++)
        if (store->catalog.entries[i].gives_way)
            remove_snapshot(store, store->catalog.entries[i].id);
}

bool store_open(const struct settings *settings, struct store **out, struct error *err)
{
    struct store *store = calloc(1, sizeof *store);
    if (!store || !(store->folder = path_join(settings->agent.dir, SNAPSHOT_FOLDER))) {
        store_close(store);
        return error_no_memory(err);
    }
    store->settings = settings;
    size_t unfinished;
    if (!folder_create(store->folder, err) || !folder_sync(settings->agent.dir, err) ||
        !store_remove_unfinished(settings->agent.dir, &unfinished, err) ||
        !catalog_refresh(&store->catalog, store->folder, err)) {
        store_close(store);
        return false;
    }
    /* The last agent may have died between saving a snapshot and making room for it. */
    outbox_mark(settings->agent.dir, &store->catalog);
    if (retention_plan(&store->catalog, settings->snapshots.max_total) == RETENTION_FITS)
        remove_those_giving_way(store);
    *out = store;
    return true;
}

void store_close(struct store *store)
{
    if (store) {
        catalog_free(&store->catalog);
        free(store->folder);
    }
    free(store);
}

char *store_begin(struct store *store, uint64_t bytes, struct error *err)
{
    /* People clear out old snapshots by removing the whole folder. */
    if (!folder_create(store->folder, err) || !admission_may_write(store->settings, store->folder, bytes, err))
        return NULL;
    char *path = NULL;
    do {
        free(path);
        path = text_format("%s/" UNFINISHED_PREFIX "%u", store->folder, ++store->begun);
    } while (path && path_exists(path));
    if (path ? folder_create(path, err) : error_no_memory(err))
        return path;
    free(path);
    return NULL;
}

void store_abandon(struct store *store, const char *unfinished)
{
    (void)store;
    struct error err;
    if (!path_remove(unfinished, &err))
        log_warning("an unfinished snapshot is left until the next start: %s", err.message);
}

static bool is_safe_in_name(char character)
{
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
           (character >= '0' && character <= '9') || character == '_';
}

/* Each run of other characters becomes one dash, so the name is safe in a path and in a shell on both platforms. */
static void make_safe(const char *rule, char out[RULE_PART_CAPACITY])
{
    size_t length = 0;
    for (; *rule && length + 1 < RULE_PART_CAPACITY; rule++) {
        if (is_safe_in_name(*rule))
            out[length++] = *rule;
        else if (length && out[length - 1] != '-')
            out[length++] = '-';
    }
    length -= length && out[length - 1] == '-';
    out[length] = '\0';
}

static bool is_taken(const struct store *store, const char *id)
{
    char *path = path_join(store->folder, id);
    bool exists = path && path_exists(path);
    free(path);
    return exists;
}

/* An agent that restarts within the same second goes on counting where the last one stopped. */
static unsigned highest_number(const struct catalog *catalog, const char *stem)
{
    unsigned highest = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        const char *id = catalog->entries[i].id;
        if (!text_starts_with(id, stem) || id[strlen(stem)] != '-')
            continue;
        char *end;
        unsigned long number = strtoul(id + strlen(stem) + 1, &end, 10);
        if (!*end && number > highest && number < INT_MAX)
            highest = (unsigned)number;
    }
    return highest;
}

static struct snapshot_id choose_id(struct store *store, const struct firing *firing)
{
    char rule[RULE_PART_CAPACITY];
    make_safe(firing->rule, rule);
    struct calendar_time date = timestamp_to_calendar(firing->time);
    struct snapshot_id stem, id;
    snprintf(stem.text, sizeof stem.text, "%04d%02d%02dT%02d%02d%02dZ-%s", date.year, date.month, date.day, date.hour,
             date.minute, date.second, rule[0] ? rule : "rule");
    if (strcmp(stem.text, store->last_stem.text) != 0)
        store->last_number = highest_number(&store->catalog, stem.text);
    store->last_stem = id = stem;
    do {
        if (++store->last_number > 1)
            snprintf(id.text, sizeof id.text, "%.100s-%u", stem.text, store->last_number);
    } while (is_taken(store, id.text));
    return id;
}

bool store_has_room_for_recovery(struct store *store, uint64_t bytes, struct error *err)
{
    struct candidate_snapshot candidate = {SNAPSHOT_RECOVERED, SNAPSHOT_RECOVERED_RULE, bytes};
    return catalog_refresh(&store->catalog, store->folder, err) &&
           admission_forecast(store->settings, store->folder, &store->catalog, candidate, err);
}

bool store_has_incident(const struct store *store, const char *incident)
{
    for (size_t i = 0; i < store->catalog.count; i++)
        if (strcmp(store->catalog.entries[i].incident.text, incident) == 0)
            return true;
    return false;
}

/* Makes the folder whole and durable, and enters it in the catalog. */
static bool finish_folder(struct store *store, const char *unfinished, const struct snapshot_summary *summary,
                          const char *id, struct error *err)
{
    struct catalog *catalog = &store->catalog;
    json_t *files = catalog_refresh(catalog, store->folder, err) ? contents_seal(unfinished, err) : NULL;
    if (!files)
        return false;
    uint64_t sequence = catalog->count ? catalog->entries[catalog->count - 1].sequence + 1 : 1;
    json_t *manifest = manifest_create(summary, id, store->settings->fleet.name, sequence, files);
    bool finished = manifest
                        ? manifest_write(manifest, unfinished, err) && folder_sync(unfinished, err) &&
                              (catalog_add(catalog, id, manifest, contents_size(unfinished)) || error_no_memory(err))
                        : error_no_memory(err);
    json_decref(manifest);
    return finished;
}

/* The snapshot matters more than its delivery. */
static bool publish_folder(const struct store *store, const char *unfinished, const char *path, const json_t *owed,
                           struct error *err)
{
    struct error failure;
    if (!outbox_add(store->settings->agent.dir, path_name(path), owed, &failure))
        log_warning("the delivery of %s would not survive a restart: %s", path_name(path), failure.message);
    return path_rename_within(unfinished, path, COMMIT_PATIENCE, err);
}

char *store_commit(struct store *store, const char *unfinished, const struct snapshot_summary *summary,
                   struct error *err)
{
    struct snapshot_id id = choose_id(store, &summary->firings[0]);
    char *path = path_join(store->folder, id.text);
    bool is_entered = path ? finish_folder(store, unfinished, summary, id.text, err) : error_no_memory(err);
    if (!is_entered || !admission_may_keep(store->settings, store->folder, &store->catalog, err) ||
        !publish_folder(store, unfinished, path, summary->owed, err)) {
        if (is_entered)
            catalog_remove_last(&store->catalog);
        store_abandon(store, unfinished);
        free(path);
        return NULL;
    }
    /* Until the new name is on the disk a power loss could take the new snapshot, so the old ones stay. */
    struct error failure;
    if (folder_sync(store->folder, &failure))
        remove_those_giving_way(store);
    else
        log_warning("snapshot %s may not survive a power loss: %s", id.text, failure.message);
    return path;
}
