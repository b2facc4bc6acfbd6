#include "snapshot/outbox.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "os/file.h"
#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#define OUTBOX_FOLDER "outbox"
#define RECORD_FORMAT 1
#define MAX_RECORD_SIZE (64 * KILOBYTE)

/* A hook's name may hold any character. */
static char *path_for(const char *agent_dir, const char *snapshot_id, const char *hook, const char *ending)
{
    return text_format("%s/" OUTBOX_FOLDER "/%s.%016" PRIx64 ".%s", agent_dir, snapshot_id,
                       (uint64_t)XXH3_64bits(hook, strlen(hook)), ending);
}

char *outbox_pack_path(const char *agent_dir, const char *snapshot_id, const char *hook)
{
    return path_for(agent_dir, snapshot_id, hook, "zip");
}

static bool add_record(const char *agent_dir, const char *snapshot_id, const json_t *owed, struct error *err)
{
    json_t *record = json_pack("{si ss ss sI}", "format", RECORD_FORMAT, "snapshot", snapshot_id, "hook",
                               json_text_of(owed, "hook"), "firing", (json_int_t)json_count_of(owed, "firing"));
    char *path = path_for(agent_dir, snapshot_id, json_text_of(owed, "hook"), "json");
    struct buffer text = {0};
    json_append_compact(&text, record);
    bool ok = path && !text.failed ? file_replace_whole(path, text.data, text.size, err) : error_no_memory(err);
    buffer_free(&text);
    json_decref(record);
    free(path);
    return ok;
}

bool outbox_add(const char *agent_dir, const char *snapshot_id, const json_t *owed, struct error *err)
{
    if (!json_array_size(owed))
        return true;
    char *folder = path_join(agent_dir, OUTBOX_FOLDER);
    bool ok = folder ? folder_create(folder, err) : error_no_memory(err);
    for (size_t i = 0; ok && i < json_array_size(owed); i++)
        ok = add_record(agent_dir, snapshot_id, json_array_get(owed, i), err);
    free(folder);
    return ok;
}

bool outbox_remove(const char *agent_dir, const char *snapshot_id, const char *hook, struct error *err)
{
    char *path = path_for(agent_dir, snapshot_id, hook, "json");
    bool ok = path ? path_remove(path, err) : error_no_memory(err);
    free(path);
    return ok;
}

static bool list_names(const char *agent_dir, struct string_list *names, struct error *err)
{
    char *folder = path_join(agent_dir, OUTBOX_FOLDER);
    bool ok = folder ? !path_exists(folder) || folder_list(folder, names, err) : error_no_memory(err);
    free(folder);
    return ok;
}

static bool has_snapshot(const char *agent_dir, const json_t *record)
{
    const char *id = json_text_of(record, "snapshot");
    char *path = text_format("%s/" SNAPSHOT_FOLDER "/%s/" SNAPSHOT_MANIFEST, agent_dir, id);
    bool exists = !strpbrk(id, "./\\") && (!path || path_exists(path));
    free(path);
    return exists;
}

/* One that cannot be read, or is from a newer release, is left alone. */
static void load_record(const char *agent_dir, const char *path, json_t *records)
{
    struct buffer text = {0};
    struct error err;
    json_t *record = file_read_whole(path, MAX_RECORD_SIZE, &text, &err)
                         ? json_parse(buffer_text(&text), text.size, 16 * MAX_RECORD_SIZE, &err)
                         : NULL;
    if (json_count_of(record, "format") != RECORD_FORMAT)
        log_warning("the delivery in %s is passed over: %s", path, record ? "its format is unknown" : err.message);
    else if (has_snapshot(agent_dir, record))
        json_array_append(records, record);
    else if (path_remove(path, NULL))
        log_warning("snapshot %s was removed before the hook %s could deliver it", json_text_of(record, "snapshot"),
                    json_text_of(record, "hook"));
    json_decref(record);
    buffer_free(&text);
}

json_t *outbox_load(const char *agent_dir, struct error *err)
{
    struct string_list names = {0};
    json_t *records = list_names(agent_dir, &names, err) ? json_array() : NULL;
    for (size_t i = 0; records && i < names.count; i++) {
        char *path = text_format("%s/" OUTBOX_FOLDER "/%s", agent_dir, names.items[i]);
        if (path && text_ends_with(path, ".json"))
            load_record(agent_dir, path, records);
        else if (path)
            path_remove(path, NULL);
        free(path);
    }
    string_list_free(&names);
    return records;
}

void outbox_mark(const char *agent_dir, struct catalog *catalog)
{
    struct string_list names = {0};
    list_names(agent_dir, &names, NULL);
    for (struct catalog_entry *entry = catalog->entries; entry < catalog->entries + catalog->count; entry++) {
        size_t length = strlen(entry->id);
        entry->is_owed = false;
        for (size_t i = 0; i < names.count && !entry->is_owed; i++)
            entry->is_owed = strncmp(names.items[i], entry->id, length) == 0 && names.items[i][length] == '.';
    }
    string_list_free(&names);
}
