/* The files that rules attach. The incident may well be that their disk or share has stopped answering, and the
 * snapshot must not stop with it: each visit to one is a task of its own. */
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "incident/collector.h"
#include "os/file.h"
#include "os/task.h"
#include "source/path_glob.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#define MAX_ATTACHMENTS 32
#define ATTACHMENT_SIZE (8 * MEGABYTE)
#define LEAST_PATIENCE (500 * MILLISECOND)

static bool has_note(const struct part *part, const char *glob, const char *rule)
{
    size_t index;
    const json_t *note;
    json_array_foreach (part->notes, index, note)
        if (strcmp(json_text_of(note, "glob"), glob) == 0 && strcmp(json_text_of(note, "rule"), rule) == 0)
            return true;
    return false;
}

static void begin(struct part *part, const struct firing *firing)
{
    for (size_t i = 0; i < firing->options.attach.count; i++) {
        const char *glob = firing->options.attach.items[i];
        struct read_policy policy = {0};
        if (!has_note(part, glob, firing->rule) &&
            (!script_set_add_read_policy(part->host->scripts, firing->rule, &policy) ||
             json_array_append_new(part->notes, json_pack("{so so so so}", "glob", json_repaired_string(glob), "rule",
                                                          json_repaired_string(firing->rule), "allowed",
                                                          json_from_list(&policy.allowed), "typed",
                                                          json_from_list(&policy.typed))) != 0))
            error_no_memory(&part->failure);
        read_policy_free(&policy);
    }
}

struct visit {
    struct task task;
    char *name; /* A glob or a path. */
    struct read_policy policy;

    struct string_list allowed, refused; /* With links resolved. */
    struct buffer bytes;
    bool is_cut;
    struct error error;
};

static void free_visit(struct task *task)
{
    struct visit *visit = (struct visit *)task;
    read_policy_free(&visit->policy);
    string_list_free(&visit->allowed);
    string_list_free(&visit->refused);
    buffer_free(&visit->bytes);
    free(visit->name);
    free(visit);
}

/* NULL when it did not come back. `note` gives the policy, and may be NULL. */
static struct visit *make_visit(task_step *work, const char *name, const json_t *note, int64_t patience,
                                struct error *err)
{
    struct visit *visit = calloc(1, sizeof *visit);
    if (!visit || !(visit->name = text_copy(name)) ||
        !json_add_to_list(json_object_get(note, "allowed"), &visit->policy.allowed) ||
        !json_add_to_list(json_object_get(note, "typed"), &visit->policy.typed)) {
        if (visit)
            free_visit(&visit->task);
        error_no_memory(err);
        return NULL;
    }
    visit->task = (struct task){.work = work, .free = free_visit, .subject = XXH3_64bits(name, strlen(name))};
    if (!task_run(&visit->task, patience, err)) {
        error_wrap(err, "waiting for the disk");
        return NULL;
    }
    *err = visit->error;
    return visit;
}

static void search(struct task *task)
{
    struct visit *visit = (struct visit *)task;
    struct string_list matches = {0};
    path_glob_expand(visit->name, &matches, &visit->error);
    for (size_t i = 0; i < matches.count && visit->allowed.count + visit->refused.count <= MAX_ATTACHMENTS; i++) {
        char *path = path_resolve(matches.items[i], NULL);
        if (path &&
            !string_list_add_once(read_policy_allows(&visit->policy, path) ? &visit->allowed : &visit->refused, path))
            error_no_memory(&visit->error);
        free(path);
    }
    string_list_free(&matches);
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

/* Room is taken for the most whatever the size says, since a file in /proc claims none. */
static void fetch_end(struct task *task)
{
    struct visit *visit = (struct visit *)task;
    struct file file = {0};
    struct file_info info = {0};
    uint8_t *room = buffer_reserve(&visit->bytes, ATTACHMENT_SIZE);
    if (room ? open_unchanged(visit->name, &file, &info, &visit->error) : error_no_memory(&visit->error)) {
        visit->is_cut = info.size > ATTACHMENT_SIZE;
        file_read_at(&file, info.size - LESSER(info.size, ATTACHMENT_SIZE), room, ATTACHMENT_SIZE, &visit->bytes.size,
                     &visit->error);
    }
    file_close(&file);
}

PRINTF_LIKE(2, 3) static void warn(struct part *part, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    part->failure.cause = CAUSE_FAILED;
    vsnprintf(part->failure.message, sizeof part->failure.message, format, arguments);
    va_end(arguments);
    string_list_add_once(&part->draft->warnings, part->failure.message);
}

static void find_files(struct part *part, const json_t *note, struct string_list *paths)
{
    const char *glob = json_text_of(note, "glob");
    struct error err;
    struct visit *visit = make_visit(search, glob, note, part->host->settings->snapshots.timeout, &err);
    if (err.cause)
        warn(part, "Files of %s may be missing: %s.", glob, err.message);
    else if (!visit->allowed.count && !visit->refused.count)
        warn(part, "No file matches %s, which %s attaches.", glob, json_text_of(note, "rule"));
    if (!visit)
        return;
    for (size_t i = 0; i < visit->refused.count; i++)
        warn(part, "%s is not attached, since triggers.allow_read does not allow it.", visit->refused.items[i]);
    if (!string_list_merge(paths, &visit->allowed))
        warn(part, "Files of %s may be missing: out of memory.", glob);
    free_visit(&visit->task);
}

/* The files may all be on one dead share, so each that times out halves the patience for the next. */
static void copy_file(struct part *part, const char *path, int64_t *patience)
{
    struct error err;
    struct visit *visit = make_visit(fetch_end, path, NULL, *patience, &err);
    if (err.cause ||
        !part_write_file(part, SNAPSHOT_ATTACHMENTS, path_name(path), "", visit->bytes.data, visit->bytes.size, &err))
        warn(part, "%s is not attached: %s.", path, err.message);
    else if (visit->is_cut)
        warn(part, "Only the last %s of %s are attached.", size_text(ATTACHMENT_SIZE).text, path);
    if (err.cause == CAUSE_TIMEOUT && *patience > LEAST_PATIENCE)
        *patience /= 2;
    if (visit)
        free_visit(&visit->task);
}

static void write_files(struct part *part)
{
    struct string_list paths = {0};
    size_t index;
    const json_t *note;
    json_array_foreach (part->notes, index, note)
        find_files(part, note, &paths);
    if (paths.count > MAX_ATTACHMENTS)
        warn(part, "More files matched `attach` than a snapshot takes; the rest are left out.");
    int64_t patience = part->host->settings->snapshots.timeout;
    for (size_t i = 0; i < LESSER(paths.count, MAX_ATTACHMENTS); i++)
        copy_file(part, paths.items[i], &patience);
    string_list_free(&paths);
}

const struct collector attachments_collector = {
    .name = "attachments",
    .sensitivity = SENSITIVITY_TEXT,
    .file_globs = (const char *const[]){SNAPSHOT_ATTACHMENTS "/*", NULL},
    .begin = begin,
    .write = write_files,
};
