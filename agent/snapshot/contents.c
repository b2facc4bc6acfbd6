#include "snapshot/contents.h"
#include "base/json.h"
#include "base/text.h"
#include "os/platform.h"
#include "os/task.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>
#include <xxhash.h>

#define MAX_DEPTH 8
#define READ_SIZE ((size_t)128 * 1024)

static bool list_folder(const char *root, const char *prefix, int depth, struct contents *out, struct error *err);

static bool list_entry(const char *root, const char *name, int depth, struct contents *out, struct error *err)
{
    char *path = path_join(root, name);
    struct file_info info = {0};
    bool listed = path ? path_describe(path, &info, err) : error_no_memory(err);
    free(path);
    if (listed && info.is_regular) {
        out->bytes += info.size;
        return string_list_add(&out->files, name) || error_no_memory(err);
    }
    if (listed && info.is_folder && depth < MAX_DEPTH)
        return string_list_add(&out->folders, name) ? list_folder(root, name, depth + 1, out, err)
                                                    : error_no_memory(err);
    return listed;
}

static bool list_folder(const char *root, const char *prefix, int depth, struct contents *out, struct error *err)
{
    char *path = prefix ? path_join(root, prefix) : text_copy(root);
    struct string_list names = {0};
    bool listed = path ? folder_list(path, &names, err) : error_no_memory(err);
    for (size_t i = 0; listed && i < names.count; i++) {
        char *name = prefix ? text_format("%s/%s", prefix, names.items[i]) : text_copy(names.items[i]);
        listed = name ? list_entry(root, name, depth, out, err) : error_no_memory(err);
        free(name);
    }
    string_list_free(&names);
    free(path);
    return listed;
}

bool contents_list(const char *folder, struct contents *out, struct error *err)
{
    return list_folder(folder, NULL, 0, out, err);
}

void contents_free(struct contents *contents)
{
    string_list_free(&contents->files);
    string_list_free(&contents->folders);
}

uint64_t contents_size(const char *folder)
{
    struct contents contents = {0};
    contents_list(folder, &contents, NULL);
    contents_free(&contents);
    return contents.bytes;
}

struct sync_job {
    struct task task;
    const char *folder;
    const struct contents *contents;
    bool synced;
    struct error error;
};

static bool sync_each(struct sync_job *job, const struct string_list *names, bool (*sync)(const char *, struct error *))
{
    bool synced = true;
    for (size_t i = 0; synced && i < names->count; i++) {
        char *path = path_join(job->folder, names->items[i]);
        synced = path ? sync(path, &job->error) : error_no_memory(&job->error);
        free(path);
    }
    return synced;
}

static void run_sync_job(struct task *task)
{
    struct sync_job *job = (struct sync_job *)task;
    job->synced =
        sync_each(job, &job->contents->files, path_sync) && sync_each(job, &job->contents->folders, folder_sync);
}

static bool hash_file(const char *path, uint64_t *size, uint64_t *hash, struct error *err)
{
    XXH3_state_t *state = XXH3_createState();
    uint8_t *block = malloc(READ_SIZE);
    struct file file = {0};
    bool read = state && block && XXH3_64bits_reset(state) == XXH_OK ? file_open(path, FILE_MODE_READ, &file, err)
                                                                     : error_no_memory(err);
    for (size_t got = READ_SIZE; read && got == READ_SIZE; *size += got)
        if ((read = file_read_at(&file, *size, block, READ_SIZE, &got, err)))
            XXH3_64bits_update(state, block, got);
    if (read)
        *hash = XXH3_64bits_digest(state);
    file_close(&file);
    free(block);
    XXH3_freeState(state);
    return read;
}

static bool describe_file(const char *folder, const char *name, json_t *files, struct error *err)
{
    char *path = path_join(folder, name);
    uint64_t size = 0, hash = 0;
    bool hashed = path ? hash_file(path, &size, &hash, err) : error_no_memory(err);
    free(path);
    if (!hashed)
        return false;
    char digits[17];
    snprintf(digits, sizeof digits, "%016" PRIx64, hash);
    json_t *entry =
        json_pack("{so sI ss}", "name", json_repaired_string(name), "bytes", (json_int_t)size, "xxh3", digits);
    return json_array_append_new(files, entry) == 0 || error_no_memory(err);
}

/* The checksums are worked out while the disk does the syncing. */
static bool describe_and_sync(const char *folder, const struct contents *contents, json_t *files, struct error *err)
{
    struct sync_job job = {.task.work = run_sync_job, .folder = folder, .contents = contents};
    task_start(NULL, &job.task);
    bool described = true;
    for (size_t i = 0; described && i < contents->files.count; i++)
        described = describe_file(folder, contents->files.items[i], files, err);
    task_wait(&job.task, INT64_MAX);
    return described && (job.synced || error_set(err, job.error.cause, "%s", job.error.message));
}

json_t *contents_seal(const char *folder, struct error *err)
{
    struct contents contents = {0};
    json_t *files = json_array();
    bool sealed = files ? contents_list(folder, &contents, err) && describe_and_sync(folder, &contents, files, err)
                        : error_no_memory(err);
    contents_free(&contents);
    if (sealed)
        return files;
    json_decref(files);
    return NULL;
}
