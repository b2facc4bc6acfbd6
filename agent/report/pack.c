#include "report/pack.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "report/page.h"
#include "snapshot/store.h"
#include <stdlib.h>
#include <zip.h>

#define MAX_AGENT_LOG (64 * MEGABYTE)
/* Quick, and it cannot shrink anything by more than the reader of zips allows. */
#define DEFLATE_LEVEL 3
#define OWNER_ONLY_FILE (0100600u << 16)

static const char *const agent_logs[] = {PACK_AGENT_LOG, PACK_AGENT_LOG ".1"};

static struct pack_entry *add_entry(struct pack *pack, const char *name, struct byte_source *source)
{
    struct pack_entry *entry = &pack->entries[pack->count++];
    *entry = (struct pack_entry){.name = name, .source = source, .pack = pack};
    return entry;
}

static void add_content(struct pack *pack, const char *name, struct buffer content)
{
    struct pack_entry *entry = add_entry(pack, name, NULL);
    entry->content = content;
    entry->memory = memory_source_over(name, content.data, content.size);
    entry->source = &entry->memory.source;
}

static char *find_agent_folder(const struct input *input, const char *agent_dir)
{
    char *path = path_resolve(input_path(input), NULL);
    char *parent = path ? path_folder(path) : NULL;
    char *twin = text_format("%s/" SNAPSHOT_FOLDER "/%s/" SNAPSHOT_MANIFEST, agent_dir,
                             path_name(json_text_of(input_manifest(input), "id")));
    char *folder = NULL;
    if (parent && strcmp(path_name(parent), SNAPSHOT_FOLDER) == 0)
        folder = path_folder(parent);
    else if (twin && path_exists(twin))
        folder = text_copy(agent_dir);
    free(path);
    free(parent);
    free(twin);
    return folder;
}

/* The agent may be writing it, so it is read at once. */
static bool add_agent_log(struct pack *pack, const char *folder, const char *name, struct error *err)
{
    char *path = path_join(folder, name);
    if (!path)
        return error_no_memory(err);
    struct buffer content = {0};
    bool exists = path_exists(path), is_read = exists && file_read_whole(path, MAX_AGENT_LOG, &content, err);
    if (is_read)
        add_content(pack, name, content);
    else
        buffer_free(&content);
    free(path);
    return is_read || !exists;
}

static bool is_agent_log(const char *name)
{
    return strcmp(name, agent_logs[0]) == 0 || strcmp(name, agent_logs[1]) == 0;
}

bool pack_gather(struct pack *pack, struct input *input, const char *agent_dir, struct error *err)
{
    const struct bundle *bundle = input_bundle(input);
    *pack = (struct pack){.entries = calloc(bundle->count + COUNT_OF(agent_logs) + 1, sizeof *pack->entries)};
    if (!pack->entries)
        return error_no_memory(err);
    bool has_log = false;
    for (size_t i = 0; i < bundle->count; i++) {
        struct bundle_file *file = bundle->files[i];
        bool is_in_snapshot = input_manifest(input) && (strchr(file->name, '/') || is_agent_log(file->name) ||
                                                        strcmp(file->name, SNAPSHOT_SETTINGS) == 0);
        if (is_in_snapshot || input_owns(input, file))
            add_entry(pack, file->name, &file->source);
        has_log |= is_agent_log(file->name);
    }
    char *folder = agent_dir && input_manifest(input) && !has_log ? find_agent_folder(input, agent_dir) : NULL;
    bool is_gathered = true;
    for (size_t i = 0; folder && is_gathered && i < COUNT_OF(agent_logs); i++)
        is_gathered = add_agent_log(pack, folder, agent_logs[i], err);
    free(folder);
    return is_gathered;
}

bool pack_add_report(struct pack *pack, struct input *input, struct error *err)
{
    struct buffer page = {0};
    bool is_made = page_write(input, &page, err);
    add_content(pack, PACK_REPORT, page);
    return is_made;
}

static zip_int64_t serve_entry(void *context, void *data, zip_uint64_t size, zip_source_cmd_t command)
{
    struct pack_entry *entry = context;
    zip_error_t failure = {.zip_err = ZIP_ER_READ};
    switch (command) {
    case ZIP_SOURCE_OPEN:
        entry->position = 0;
        return 0;
    case ZIP_SOURCE_READ:
        size = LESSER(size, entry->source->size - entry->position);
        if (!entry->source->read_at(entry->source, entry->position, data, (size_t)size, &entry->pack->failure))
            return -1;
        entry->position += size;
        return (zip_int64_t)size;
    case ZIP_SOURCE_STAT:
        zip_stat_init(data);
        ((zip_stat_t *)data)->size = entry->source->size;
        ((zip_stat_t *)data)->valid = ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&failure, data, size);
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
    default:
        return 0;
    }
}

static bool add_to_zip(zip_t *zip, struct pack_entry *entry)
{
    zip_source_t *source = zip_source_function(zip, serve_entry, entry);
    zip_int64_t index = source ? zip_file_add(zip, entry->name, source, ZIP_FL_ENC_GUESS) : -1;
    if (index < 0) {
        zip_source_free(source);
        return false;
    }
    return zip_set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_DEFLATE, DEFLATE_LEVEL) == 0 &&
           zip_file_set_external_attributes(zip, (zip_uint64_t)index, 0, ZIP_OPSYS_UNIX, OWNER_ONLY_FILE) == 0;
}

struct listener {
    void (*tell)(void *context, double done);
    void *context;
};

static void tell_listener(zip_t *zip, double done, void *context)
{
    (void)zip;
    const struct listener *listener = context;
    listener->tell(listener->context, done);
}

bool pack_write(struct pack *pack, const char *path, void (*tell)(void *context, double done), void *context,
                struct error *err)
{
    zip_t *zip = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    if (!zip)
        return error_set(err, CAUSE_FAILED, "%s: cannot begin the zip", path);
    struct listener listener = {tell, context};
    bool is_written = zip_register_progress_callback_with_state(zip, 0.01, tell_listener, NULL, &listener) == 0;
    for (size_t i = 0; is_written && i < pack->count; i++)
        is_written = add_to_zip(zip, &pack->entries[i]);
    if (is_written && zip_close(zip) == 0)
        return true;
    error_set(err, CAUSE_FAILED, "writing %s: %s", path,
              pack->failure.cause ? pack->failure.message : zip_strerror(zip));
    zip_discard(zip);
    return false;
}

void pack_free(struct pack *pack)
{
    for (size_t i = 0; i < pack->count; i++)
        buffer_free(&pack->entries[i].content);
    free(pack->entries);
}
