#include "recorder/attached_files.h"
#include "base/array.h"
#include "base/text.h"
#include "os/errand.h"
#include "os/file.h"
#include "source/path_glob.h"
#include <stdlib.h>
#include <xxhash.h>

struct visit {
    struct errand errand;
    char *name; /* A glob or a path. */
    size_t most;

    struct string_list paths;
    struct buffer bytes;
    bool is_cut;
    struct error error;
};

static void free_visit(struct errand *errand)
{
    struct visit *visit = (struct visit *)errand;
    string_list_free(&visit->paths);
    buffer_free(&visit->bytes);
    free(visit->name);
    free(visit);
}

/* NULL when it did not come back. */
static struct visit *make_visit(void (*work)(struct errand *), const char *name, size_t most, int64_t timeout,
                                struct error *err)
{
    struct visit *visit = calloc(1, sizeof *visit);
    if (!visit || !(visit->name = text_copy(name))) {
        free(visit);
        error_no_memory(err);
        return NULL;
    }
    visit->errand = (struct errand){.work = work, .free = free_visit, .subject = XXH3_64bits(name, strlen(name))};
    visit->most = most;
    if (errand_run(&visit->errand, timeout, err))
        return visit;
    error_wrap(err, "waiting for the disk");
    return NULL;
}

static bool end_visit(struct visit *visit, struct error *err)
{
    bool ok = !visit->error.cause || error_set(err, visit->error.cause, "%s", visit->error.message);
    free_visit(&visit->errand);
    return ok;
}

static void search(struct errand *errand)
{
    struct visit *visit = (struct visit *)errand;
    struct string_list matches = {0};
    path_glob_expand(visit->name, &matches, &visit->error);
    for (size_t i = 0; i < matches.count && visit->paths.count < visit->most; i++) {
        char *path = path_resolve(matches.items[i], NULL);
        if (path && !string_list_add_once(&visit->paths, path))
            error_no_memory(&visit->error);
        free(path);
    }
    string_list_free(&matches);
}

bool attached_files_find(const char *glob, size_t most, int64_t timeout, struct string_list *paths, struct error *err)
{
    struct visit *visit = make_visit(search, glob, most, timeout, err);
    if (visit && !string_list_merge(paths, &visit->paths))
        error_no_memory(&visit->error);
    return visit && end_visit(visit, err);
}

/* Whoever owns the folder could have put a link in the file's place since it was allowed. */
static bool open_unchanged(const char *path, struct file *file, struct file_info *opened, struct error *err)
{
    struct file_info named;
    if (!path_describe(path, &named, err))
        return false;
    if (!named.is_regular)
        return error_set(err, CAUSE_FAILED, "it is not a plain file");
    if (!file_open(path, FILE_MODE_PEEK, file, err) || !file_describe(file, opened, err))
        return false;
    char *resolved = path_resolve(path, NULL);
    bool is_same = opened->is_regular && resolved && strcmp(resolved, path) == 0 && path_describe(path, &named, NULL) &&
                   named.device == opened->device && named.inode == opened->inode;
    free(resolved);
    return is_same || error_set(err, CAUSE_FAILED, "it was replaced while it was being read");
}

/* Room is taken for `most` bytes whatever the size says, since a file in /proc claims none. */
static void fetch_end(struct errand *errand)
{
    struct visit *visit = (struct visit *)errand;
    struct file file = {0};
    struct file_info info = {0};
    uint8_t *room = buffer_reserve(&visit->bytes, visit->most);
    if (room ? open_unchanged(visit->name, &file, &info, &visit->error) : error_no_memory(&visit->error)) {
        visit->is_cut = info.size > visit->most;
        file_read_at(&file, info.size - LESSER(info.size, visit->most), room, visit->most, &visit->bytes.size,
                     &visit->error);
    }
    file_close(&file);
}

bool attached_files_read(const char *path, size_t most, int64_t timeout, struct buffer *out, bool *is_cut,
                         struct error *err)
{
    struct visit *visit = make_visit(fetch_end, path, most, timeout, err);
    if (!visit)
        return false;
    *out = visit->bytes;
    *is_cut = visit->is_cut;
    visit->bytes = (struct buffer){0};
    return end_visit(visit, err);
}
