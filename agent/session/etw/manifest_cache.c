#include "session/etw/manifest_cache.h"

#include "base/text.h"
#include "base/units.h"
#include "format/etl/decoder.h"
#include "os/file.h"
#include <stdlib.h>

#define MOST_BYTES (64 * MEGABYTE)
#define MOST_FILES 256
#define MOST_VERSIONS 8 /* Of one provider, so that one that keeps changing cannot push out the rest. */
#define GUID_LENGTH 36

bool manifest_cache_list(const char *folder, struct string_list *paths, struct error *err)
{
    struct string_list names = {0};
    bool listed = folder_list(folder, &names, err);
    for (size_t i = 0; listed && i < names.count; i++)
        if (text_ends_with(names.items[i], ETL_MANIFEST_SUFFIX))
            listed = string_list_addf(paths, "%s\\%s", folder, names.items[i]) || error_no_memory(err);
    string_list_free(&names);
    return listed;
}

struct tally {
    size_t files;
    uint64_t bytes;
    const char *oldest;
    int64_t oldest_time;
};

static void tally_add(struct tally *tally, const char *path, const struct file_info *info)
{
    tally->files++;
    tally->bytes += info->size;
    if (!tally->oldest || info->modified < tally->oldest_time) {
        tally->oldest = path;
        tally->oldest_time = info->modified;
    }
}

/* The file that has to go before this one is added, or NULL. */
static const char *choose_victim(const struct string_list *paths, const char *file_name, size_t size)
{
    struct tally all = {0}, versions = {0};
    for (size_t i = 0; i < paths->count; i++) {
        struct file_info info;
        if (!path_describe(paths->items[i], &info, NULL))
            continue;
        tally_add(&all, paths->items[i], &info);
        if (strncmp(path_name(paths->items[i]), file_name, GUID_LENGTH) == 0)
            tally_add(&versions, paths->items[i], &info);
    }
    if (versions.files >= MOST_VERSIONS)
        return versions.oldest;
    return all.files >= MOST_FILES || all.bytes + size > MOST_BYTES ? all.oldest : NULL;
}

bool manifest_cache_store(const char *folder, const char *file_name, const void *xml, size_t size, struct error *err)
{
    struct string_list paths = {0};
    char *path = path_join(folder, file_name);
    bool stored = path ? manifest_cache_list(folder, &paths, err) : error_no_memory(err);
    for (const char *victim; stored && (victim = choose_victim(&paths, file_name, size));)
        stored = path_remove(victim, err);
    stored = stored && file_replace_whole(path, xml, size, err);
    string_list_free(&paths);
    free(path);
    return stored;
}
