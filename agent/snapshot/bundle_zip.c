#include "snapshot/bundle_zip.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "snapshot/store.h"
#include <stdlib.h>
#include <zip.h>

#define MAX_ENTRIES 10000
#define MAX_UNPACKED (16 * GIGABYTE)
/* Traces shrink by 5 to 50 times, and runs of one byte by 1,000. */
#define MAX_EXPANSION 250
#define ALWAYS_UNPACKED (64 * MEGABYTE)
#define SEPARATORS "/\\"

bool bundle_zip_recognise(const uint8_t *head, size_t size)
{
    return size >= 4 && (memcmp(head, "PK\3\4", 4) == 0 || memcmp(head, "PK\5\6", 4) == 0);
}

static bool refuse_entry(const struct bundle_file *file, const char *cause, struct error *err)
{
    return error_set(err, CAUSE_DAMAGED, "%s: cannot unpack it: %s", file->source.name, cause);
}

static bool copy_entry(struct bundle_file *file, zip_file_t *entry, struct error *err)
{
    uint8_t chunk[64 * KILOBYTE];
    uint64_t total = 0;
    for (zip_int64_t got; (got = zip_fread(entry, chunk, sizeof chunk)) != 0;) {
        if (got < 0)
            return refuse_entry(file, zip_file_strerror(entry), err);
        total += (uint64_t)got;
        if (total > file->source.size)
            return refuse_entry(file, "it expands beyond the size that the zip states", err);
        if (!bundle_spool_append(file->bundle, chunk, (size_t)got, err))
            return false;
    }
    return total == file->source.size || refuse_entry(file, "it is shorter than the zip states", err);
}

static bool read_entry(struct byte_source *source, uint64_t offset, void *data, size_t size, struct error *err)
{
    struct bundle_file *file = CONTAINER_OF(source, struct bundle_file, source);
    if (!file->is_spooled) {
        zip_file_t *entry = zip_fopen_index(file->bundle->zip, file->zip_index, 0);
        if (!entry)
            return refuse_entry(file, zip_strerror(file->bundle->zip), err);
        file->spool_offset = file->bundle->spool_size;
        file->is_spooled = copy_entry(file, entry, err);
        zip_fclose(entry);
    }
    return file->is_spooled && bundle_read_spooled(source, offset, data, size, err);
}

static bool leaves_folder(const char *name)
{
    if (strspn(name, SEPARATORS) > 0 || (name[0] && name[1] == ':'))
        return true;
    for (const char *part = name; *part; part += strspn(part, SEPARATORS)) {
        size_t size = strcspn(part, SEPARATORS);
        if (size == 2 && part[0] == '.' && part[1] == '.')
            return true;
        part += size;
    }
    return false;
}

/* Windows PowerShell writes zips with backslashes. */
static void use_forward_slashes(char *name)
{
    for (char *at = name; (at = strchr(at, '\\'));)
        *at = '/';
}

static bool add_entry(struct bundle *bundle, const char *path, const zip_stat_t *entry, struct error *err)
{
    if (leaves_folder(entry->name))
        return error_set(err, CAUSE_DAMAGED, "%s: refused: the name \"%s\" leads outside the zip", path, entry->name);
    size_t length = strlen(entry->name);
    if (length == 0 || strchr(SEPARATORS, entry->name[length - 1]) || text_starts_with(entry->name, "__MACOSX/"))
        return true;
    char *label = text_format("%s/%s", path, entry->name);
    struct bundle_file *file = label ? bundle_add(bundle, entry->name, label, entry->size) : NULL;
    free(label);
    if (!file)
        return error_no_memory(err);
    use_forward_slashes(file->name);
    file->zip_index = entry->index;
    file->source.read_at = read_entry;
    return true;
}

static bool add_entries(struct bundle *bundle, const char *path, uint64_t zip_size, struct error *err)
{
    zip_int64_t count = zip_get_num_entries(bundle->zip, 0);
    if (count > MAX_ENTRIES)
        return error_set(err, CAUSE_DAMAGED, "%s: refused: it has more entries than the limit of %s", path,
                         count_text(MAX_ENTRIES).text);
    uint64_t limit = LESSER(MAX_UNPACKED, GREATER(ALWAYS_UNPACKED, zip_size * MAX_EXPANSION)), total = 0;
    for (zip_int64_t i = 0; i < count; i++) {
        zip_stat_t entry;
        if (zip_stat_index(bundle->zip, (zip_uint64_t)i, 0, &entry) != 0)
            return error_set(err, CAUSE_DAMAGED, "%s: %s", path, zip_strerror(bundle->zip));
        if (entry.size > limit - total)
            return error_set(err, CAUSE_DAMAGED,
                             "%s: refused: it expands beyond the limit of %s (%d times its size, and at most %s); "
                             "if you trust it, unzip it and give the folder",
                             path, size_text(limit).text, MAX_EXPANSION, size_text(MAX_UNPACKED).text);
        total += entry.size;
        if (!add_entry(bundle, path, &entry, err))
            return false;
    }
    return true;
}

static size_t folder_length(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? (size_t)(slash - name) + 1 : 0;
}

/* The outermost manifest, or else the outermost log. */
static const char *find_anchor(const struct bundle *bundle)
{
    const char *manifest = NULL, *log = NULL;
    for (size_t i = 0; i < bundle->count; i++) {
        const char *name = bundle->files[i]->name;
        size_t length = folder_length(name);
        if (strcmp(name + length, SNAPSHOT_MANIFEST) == 0 && (!manifest || length < folder_length(manifest)))
            manifest = name;
        if (bundle_name_is_log(name) && (!log || length < folder_length(log)))
            log = name;
    }
    return manifest ? manifest : log;
}

/* People zip the folder as often as its content. What lies outside the logs' folder is left out. */
static bool enter_root(struct bundle *bundle, struct error *err)
{
    const char *anchor = find_anchor(bundle);
    size_t length = anchor ? folder_length(anchor) : 0, kept = 0;
    char *root = text_copy_part(anchor ? anchor : "", length);
    if (!root)
        return error_no_memory(err);
    for (size_t i = 0; i < bundle->count; i++) {
        struct bundle_file *file = bundle->files[i];
        if (!text_starts_with(file->name, root)) {
            bundle_file_free(file);
            continue;
        }
        memmove(file->name, file->name + length, strlen(file->name + length) + 1);
        bundle->files[kept++] = file;
    }
    bundle->count = kept;
    free(root);
    return true;
}

bool bundle_zip_list(struct bundle *bundle, const char *path, uint64_t zip_size, struct error *err)
{
    int code = 0;
    if (!(bundle->zip = zip_open(path, ZIP_RDONLY, &code))) {
        zip_error_t cause;
        zip_error_init_with_code(&cause, code);
        error_set(err, CAUSE_DAMAGED, "%s: offset %llu: the zip is damaged or cut short (%s)", path,
                  (unsigned long long)zip_size, zip_error_strerror(&cause));
        zip_error_fini(&cause);
        return false;
    }
    return add_entries(bundle, path, zip_size, err) && enter_root(bundle, err);
}

void bundle_zip_close(struct bundle *bundle)
{
    if (bundle->zip)
        zip_discard(bundle->zip);
}
