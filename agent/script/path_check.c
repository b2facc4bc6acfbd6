#include "script/path_check.h"
#include "base/json.h"
#include "os/task.h"
#include <stdlib.h>

#define PATIENCE (30 * SECOND)

struct path_check {
    struct task task;
    struct declaration *declaration;
    path_check_done *done;
    void *context;

    struct string_list allow_read;
    json_t *globs;
    struct read_policy policy;
    uint32_t line;
    struct error error;
};

static void compare(struct task *task)
{
    struct path_check *check = (struct path_check *)task;
    if (!read_policy_allow(&check->policy, &check->allow_read))
        error_no_memory(&check->error);
    for (size_t i = 0; !check->error.cause && i < json_array_size(check->globs); i++) {
        const json_t *glob = json_array_get(check->globs, i);
        check->line = (uint32_t)json_count_of(glob, "line");
        if (!read_policy_overlaps(&check->policy, json_text_of(glob, "glob")))
            declaration_refuse_glob(json_text_of(glob, "glob"), json_is_true(json_object_get(glob, "was_relative")),
                                    &check->error);
    }
}

static void free_check(struct task *task)
{
    struct path_check *check = (struct path_check *)task;
    string_list_free(&check->allow_read);
    json_decref(check->globs);
    read_policy_free(&check->policy);
    free(check);
}

static void on_compared(struct task *task)
{
    struct path_check *check = (struct path_check *)task;
    if (!check->error.cause && !read_policy_merge(&check->declaration->policy, &check->policy))
        error_no_memory(&check->error);
    check->done(check->context, check->line, check->error.cause ? &check->error : NULL);
    free_check(task);
}

static void on_timed_out(struct task *task)
{
    struct path_check *check = (struct path_check *)task;
    struct error err;
    error_set(&err, CAUSE_TIMEOUT, "a disk with its paths, or those of triggers.allow_read, did not answer within %s",
              duration_text(PATIENCE).text);
    check->done(check->context, 0, &err);
}

struct path_check *path_check_start(struct declaration *declaration, path_check_done *done, void *context)
{
    struct path_check *check = malloc(sizeof *check);
    if (!check)
        return NULL;
    *check = (struct path_check){
        {.work = compare, .done = on_compared, .patience = PATIENCE, .timed_out = on_timed_out, .free = free_check},
        declaration,
        done,
        context,
        .globs = json_deep_copy(declaration->untyped_globs),
    };
    if (!check->globs || !string_list_merge(&check->allow_read, &declaration->host->settings->triggers.allow_read)) {
        free_check(&check->task);
        return NULL;
    }
    task_start(declaration->host->loop, &check->task);
    return check;
}

void path_check_cancel(struct path_check *check)
{
    if (check)
        task_abandon(&check->task);
}
