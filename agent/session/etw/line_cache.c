#include "session/etw/line_cache.h"

#include "base/text.h"
#include "base/units.h"
#include "format/etl/process_names.h"
#include "format/etl/type_names.h"
#include "os/file.h"
#include <stdlib.h>

#define HALF_BYTES (7 * MEGABYTE) /* Both halves and a header are within what a reader takes. */
#define NEWER_HALF "newer"
#define OLDER_HALF "older"

const struct line_cache type_cache = {"types", ETL_TYPE_NAMES_FILE, ETL_TYPE_NAMES_HEADER};
const struct line_cache process_cache = {"processes", ETL_PROCESS_NAMES_FILE, ETL_PROCESS_NAMES_HEADER};

static char *half_path(const struct line_cache *cache, const char *folder, const char *half)
{
    return text_format("%s\\%s-%s", folder, cache->stem, half);
}

static bool append_to(const char *path, const void *lines, size_t size, struct error *err)
{
    struct file file = {0};
    struct file_info info = {0};
    bool is_open = file_open(path, FILE_MODE_UPDATE, &file, err) && file_describe(&file, &info, err);
    bool written = is_open && file_write_at(&file, info.size, lines, size, err);
    /* Half a line would spoil the next one. */
    if (is_open && !written)
        file_truncate(&file, info.size, NULL);
    file_close(&file);
    return written;
}

bool line_cache_append(const struct line_cache *cache, const char *folder, const void *lines, size_t size,
                       struct error *err)
{
    char *newer = half_path(cache, folder, NEWER_HALF), *older = half_path(cache, folder, OLDER_HALF);
    struct file_info info;
    bool stored = (newer && older) || error_no_memory(err);
    if (stored && path_describe(newer, &info, NULL) && info.size + size > HALF_BYTES)
        stored = path_rename(newer, older, err);
    stored = stored && append_to(newer, lines, size, err);
    free(newer);
    free(older);
    return stored;
}

static bool read_whole_lines(const struct line_cache *cache, const char *folder, const char *half, struct buffer *out,
                             struct error *err)
{
    char *path = half_path(cache, folder, half);
    size_t start = out->size;
    bool is_read = path ? !path_exists(path) || file_read_whole(path, HALF_BYTES, out, err) : error_no_memory(err);
    while (out->size > start && out->data[out->size - 1] != '\n')
        out->size--;
    free(path);
    return is_read;
}

bool line_cache_save(const struct line_cache *cache, const char *folder, const struct buffer *more,
                     const char *snapshot, struct string_list *paths, struct error *err)
{
    struct buffer text = {0};
    buffer_append_text(&text, cache->heading);
    buffer_append(&text, more->data, more->size);
    char *path = path_join(snapshot, cache->saved_name);
    /* In this order, a half that is renamed meanwhile is read twice and not missed. */
    bool saved = read_whole_lines(cache, folder, NEWER_HALF, &text, err) &&
                 read_whole_lines(cache, folder, OLDER_HALF, &text, err) &&
                 ((path && !text.failed) || error_no_memory(err));
    if (saved && text.size > strlen(cache->heading))
        saved =
            file_write_whole(path, text.data, text.size, err) && (string_list_add(paths, path) || error_no_memory(err));
    buffer_free(&text);
    free(path);
    return saved;
}
