#include "snapshot/bundle.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "format/etl/decoder.h"
#include "format/etl/process_names.h"
#include "format/etl/scope.h"
#include "format/etl/type_names.h"
#include "snapshot/bundle_zip.h"
#include "snapshot/store.h"
#include <inttypes.h>
#include <stdlib.h>
#include <uv.h>

/* A snapshot has a log for each process, which can be more than a process may hold open. */
#define MAX_OPEN_FILES 128
#define MAX_FOLDER_DEPTH 8
#define MAX_PIPED (16 * GIGABYTE)

bool bundle_name_describes_etl(const char *name)
{
    const char *base = glob_match(ETL_MANIFEST_FOLDER "/*", name) ? name + strlen(ETL_MANIFEST_FOLDER "/") : name;
    return (glob_match("*" ETL_MANIFEST_SUFFIX, base) && !strchr(base, '/')) || glob_match(ETL_TYPE_NAMES_FILE, name) ||
           glob_match(ETL_PROCESS_NAMES_FILE, name) || glob_match(ETL_SCOPE_FILE, name);
}

bool bundle_name_is_log(const char *name)
{
    return glob_match("*.etl", name) || glob_match("*.nettrace", name) || glob_match("*.dat", name) ||
           glob_match("*.jsonl", name);
}

struct bundle_file *bundle_find(const struct bundle *bundle, const char *name)
{
    for (size_t i = 0; i < bundle->count; i++)
        if (strcmp(bundle->files[i]->name, name) == 0)
            return bundle->files[i];
    return NULL;
}

void bundle_file_free(struct bundle_file *file)
{
    file_close(&file->file);
    free(file->name);
    free(file->path);
    free(file);
}

struct bundle_file *bundle_add(struct bundle *bundle, const char *name, const char *path, uint64_t size)
{
    struct bundle_file *file = calloc(1, sizeof *file);
    if (!file)
        return NULL;
    *file = (struct bundle_file){.name = text_copy(name), .bundle = bundle, .path = text_copy(path)};
    file->source = (struct byte_source){.name = file->path, .size = size};
    if (!file->name || !file->path || !ARRAY_RESERVE(bundle->files, bundle->capacity, bundle->count + 1)) {
        bundle_file_free(file);
        return NULL;
    }
    return bundle->files[bundle->count++] = file;
}

static bool read_exactly(struct file *file, uint64_t offset, void *data, size_t size, struct error *err)
{
    size_t got = 0;
    if (size > 0 && !file_read_at(file, offset, data, size, &got, err))
        return false;
    return got == size ||
           error_set(err, CAUSE_DAMAGED, "%s: offset %" PRIu64 ": the file ends early", file->path, offset + got);
}

static bool read_file(struct byte_source *source, uint64_t offset, void *data, size_t size, struct error *err)
{
    struct bundle_file *file = CONTAINER_OF(source, struct bundle_file, source);
    struct bundle *bundle = file->bundle;
    if (!file->file.path) {
        for (size_t i = 0; bundle->open_files == MAX_OPEN_FILES && i < bundle->count; i++)
            file_close(&bundle->files[i]->file);
        bundle->open_files = bundle->open_files % MAX_OPEN_FILES + 1;
        if (!file_open(file->path, FILE_MODE_READ, &file->file, err))
            return false;
    }
    return read_exactly(&file->file, offset, data, size, err);
}

/* The name is removed at once, so that nothing is left behind however the program ends. */
static bool create_spool(struct bundle *bundle, struct error *err)
{
    char folder[4096];
    size_t size = sizeof folder;
    uint64_t unique = 0;
    int status = uv_os_tmpdir(folder, &size);
    if (status == 0)
        status = uv_random(NULL, NULL, &unique, sizeof unique, 0, NULL);
    if (status != 0)
        return error_from_uv(err, status, "naming a temporary file");
    char *path = text_format("%s/flightrec-%016" PRIx64, folder, unique);
    if (!path)
        return error_no_memory(err);
    bool is_made = file_open(path, FILE_MODE_NEW, &bundle->spool, err) && path_remove(path, err);
    free(path);
    return is_made;
}

bool bundle_spool_append(struct bundle *bundle, const void *data, size_t size, struct error *err)
{
    if ((!bundle->spool.path && !create_spool(bundle, err)) ||
        !file_write_at(&bundle->spool, bundle->spool_size, data, size, err))
        return error_advise(err, "set TMPDIR (TMP on Windows) to a folder with room for the unpacked logs");
    bundle->spool_size += size;
    return true;
}

bool bundle_read_spooled(struct byte_source *source, uint64_t offset, void *data, size_t size, struct error *err)
{
    struct bundle_file *file = CONTAINER_OF(source, struct bundle_file, source);
    return read_exactly(&file->bundle->spool, file->spool_offset + offset, data, size, err);
}

static bool spool_stream(struct bundle *bundle, const char *label, int descriptor, struct error *err)
{
    char chunk[64 * KILOBYTE];
    uv_buf_t room = uv_buf_init(chunk, sizeof chunk);
    for (;;) {
        uv_fs_t request;
        int got = uv_fs_read(NULL, &request, descriptor, &room, 1, -1, NULL);
        uv_fs_req_cleanup(&request);
        if (got == 0 || got == UV_EOF)
            break;
        if (got < 0)
            return error_from_uv(err, got, "reading %s", label);
        if (bundle->spool_size > MAX_PIPED)
            return error_set(err, CAUSE_DAMAGED, "%s: longer than the limit of %s", label, size_text(MAX_PIPED).text);
        if (!bundle_spool_append(bundle, chunk, (size_t)got, err))
            return false;
    }
    struct bundle_file *file = bundle_add(bundle, path_name(label), label, bundle->spool_size);
    if (!file)
        return error_no_memory(err);
    file->source.read_at = bundle_read_spooled;
    bundle->is_one_log = true;
    return true;
}

static bool add_file(struct bundle *bundle, const char *name, const char *path, uint64_t size, struct error *err)
{
    struct bundle_file *file = bundle_add(bundle, name, path, size);
    if (!file)
        return error_no_memory(err);
    file->source.read_at = read_file;
    return true;
}

static bool add_folder(struct bundle *bundle, const char *folder, const char *prefix, int depth, struct error *err);

static bool add_folder_entry(struct bundle *bundle, const char *path, const char *name, int depth, struct error *err)
{
    struct file_info info;
    if (!path_describe(path, &info, NULL))
        return true;
    if (info.is_regular)
        return add_file(bundle, name, path, info.size, err);
    bool is_ours = depth > 0 || text_same(name, ETL_MANIFEST_FOLDER) || strcmp(name, SNAPSHOT_SCRIPTS) == 0 ||
                   strcmp(name, SNAPSHOT_ATTACHMENTS) == 0 || strcmp(name, SNAPSHOT_OUTPUT) == 0 ||
                   strcmp(name, SNAPSHOT_DUMPS) == 0;
    return !info.is_folder || !is_ours || depth == MAX_FOLDER_DEPTH || add_folder(bundle, path, name, depth + 1, err);
}

static bool add_folder(struct bundle *bundle, const char *folder, const char *prefix, int depth, struct error *err)
{
    struct string_list names = {0};
    bool is_added = folder_list(folder, &names, err);
    for (size_t i = 0; is_added && i < names.count; i++) {
        if (bundle->is_one_log && !bundle_name_describes_etl(names.items[i]) &&
            !text_same(names.items[i], ETL_MANIFEST_FOLDER))
            continue;
        char *path = path_join(folder, names.items[i]);
        char *name = text_format("%s%s%s", prefix, *prefix ? "/" : "", names.items[i]);
        is_added = path && name ? add_folder_entry(bundle, path, name, depth, err) : error_no_memory(err);
        free(path);
        free(name);
    }
    string_list_free(&names);
    return is_added;
}

static bool add_one_log(struct bundle *bundle, const char *path, uint64_t size, struct error *err)
{
    bundle->is_one_log = true;
    char *folder = path_folder(path);
    if (!folder)
        return error_no_memory(err);
    bool is_added = add_file(bundle, path_name(path), path, size, err);
    /* A log can be read without its folder being open to listing. */
    if (is_added)
        add_folder(bundle, folder, "", 0, NULL);
    free(folder);
    return is_added;
}

static bool add_named_file(struct bundle *bundle, const char *path, const struct file_info *info, struct error *err)
{
    struct file file = {0};
    uint8_t head[4];
    size_t got = 0;
    bool is_added = file_open(path, FILE_MODE_READ, &file, err);
    if (is_added && !info->is_regular)
        is_added = spool_stream(bundle, path, file.descriptor, err);
    else if (is_added && (is_added = file_read_at(&file, 0, head, sizeof head, &got, err)))
        is_added = bundle_zip_recognise(head, got) ? bundle_zip_list(bundle, path, info->size, err)
                                                   : add_one_log(bundle, path, info->size, err);
    file_close(&file);
    return is_added;
}

static bool fill(struct bundle *bundle, const char *path, struct error *err)
{
    if (strcmp(path, "-") == 0)
        return spool_stream(bundle, "standard input", 0, err);
    struct file_info info;
    if (!path_describe(path, &info, err))
        return false;
    return info.is_folder ? add_folder(bundle, path, "", 0, err) : add_named_file(bundle, path, &info, err);
}

bool bundle_open(const char *path, struct bundle **out, struct error *err)
{
    struct bundle *bundle = calloc(1, sizeof *bundle);
    if (!bundle)
        return error_no_memory(err);
    if (!fill(bundle, path, err)) {
        bundle_close(bundle);
        return false;
    }
    *out = bundle;
    return true;
}

void bundle_close(struct bundle *bundle)
{
    if (!bundle)
        return;
    for (size_t i = 0; i < bundle->count; i++)
        bundle_file_free(bundle->files[i]);
    free(bundle->files);
    bundle_zip_close(bundle);
    file_close(&bundle->spool);
    free(bundle);
}
