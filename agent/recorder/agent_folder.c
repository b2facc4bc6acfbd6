#include "recorder/agent_folder.h"
#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/channel.h"
#include "os/clock.h"
#include "os/platform.h"
#include "os/task.h"
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#define LOCK_NAME "agent.lock"
#define HOLDER_SIZE 80
#define WATCH_MILLISECONDS 2000
#define DISK_PATIENCE (2 * SECOND)

static bool name_holder(struct file *lock, const char *folder, struct error *err)
{
    char holder[HOLDER_SIZE + 1] = {0};
    size_t size;
    file_read_at(lock, 0, holder, HOLDER_SIZE, &size, NULL);
    holder[strcspn(holder, "\n")] = 0;
    return error_set(
        err, CAUSE_EXISTS,
        "an agent is already running in %s (%s); end it with `flightrec stop`, or choose another folder with --dir",
        folder, holder[0] ? holder : "it is just starting");
}

/* The text only serves a message, so a full disk must not make this fail. */
static void sign(struct file *lock)
{
    char holder[HOLDER_SIZE];
    int size = snprintf(holder, sizeof holder, "pid %ld, since %.19sZ\n", (long)uv_os_getpid(),
                        timestamp_text(clock_wall()).text);
    file_write_at(lock, 0, holder, (size_t)size, NULL);
}

struct locking {
    struct task task;
    char *dir, *ring_dir;
    struct file lock;
    struct error error;
};

static void lock_folder(struct task *task)
{
    struct locking *self = (struct locking *)task;
    struct error *err = &self->error;
    if (!folder_make_private(self->dir, err) || !folder_make_private(self->ring_dir, err))
        return;
    char *path = path_join(self->dir, LOCK_NAME);
    bool is_open = path ? file_open(path, FILE_MODE_UPDATE, &self->lock, err) : error_no_memory(err);
    free(path);
    if (is_open && file_lock(&self->lock, err)) {
        sign(&self->lock);
        return;
    }
    if (is_open && err->cause == CAUSE_EXISTS)
        name_holder(&self->lock, self->dir, err);
    file_close(&self->lock);
}

static void free_locking(struct task *task)
{
    struct locking *self = (struct locking *)task;
    file_close(&self->lock);
    free(self->dir);
    free(self->ring_dir);
    free(self);
}

bool agent_folder_lock(const struct settings *settings, struct file *lock, struct error *err)
{
    *lock = (struct file){0};
    struct locking *self = malloc(sizeof *self);
    if (!self)
        return error_no_memory(err);
    *self = (struct locking){.task = {.work = lock_folder, .free = free_locking},
                             .dir = text_copy(settings->agent.dir),
                             .ring_dir = text_copy(settings->agent.ring_dir)};
    if (!self->dir || !self->ring_dir)
        error_no_memory(&self->error);
    else if (!task_run(&self->task, GREATER(settings->snapshots.timeout, DISK_PATIENCE), err))
        return error_wrap(err, "preparing %s", settings->agent.dir);
    *lock = self->lock;
    *err = self->error;
    self->lock = (struct file){0};
    free_locking(&self->task);
    return lock->path != NULL;
}

struct unlocking {
    struct task task;
    struct file lock;
    char *endpoint;
};

static void unlock(struct task *task)
{
    struct unlocking *unlocking = (struct unlocking *)task;
    path_remove(unlocking->endpoint, NULL);
    file_close(&unlocking->lock);
}

static void free_unlocking(struct task *task)
{
    free(((struct unlocking *)task)->endpoint);
    free(task);
}

void agent_folder_unlock(const struct settings *settings, struct file *lock)
{
    struct unlocking *unlocking = lock->path ? malloc(sizeof *unlocking) : NULL;
    if (!unlocking)
        return;
    *unlocking = (struct unlocking){
        {.work = unlock, .free = free_unlocking}, *lock, path_join(settings->agent.dir, channel_file_name)};
    *lock = (struct file){0};
    if (!unlocking->endpoint || task_run(&unlocking->task, DISK_PATIENCE, NULL))
        free_unlocking(&unlocking->task);
}

/* All that the task touches. */
struct look {
    struct task task;
    struct folder_watch *watch;
    struct string_list paths;
    const char *missing;
    uint64_t inodes[]; /* For each path; 0 until it has been seen. */
};

struct folder_watch {
    uv_timer_t timer;
    struct look *look;
    bool is_looking;
    void (*gone)(void *context, const char *path);
    void *context;
};

/* Another failure, as of a share that is away for a moment, tells nothing. */
static void look_at_files(struct task *task)
{
    struct look *look = (struct look *)task;
    for (size_t i = 0; i < look->paths.count && !look->missing; i++) {
        struct file_info info;
        struct error err;
        bool is_there = path_describe(look->paths.items[i], &info, &err);
        if (is_there ? look->inodes[i] && info.inode != look->inodes[i] : err.cause == CAUSE_MISSING)
            look->missing = look->paths.items[i];
        else if (is_there)
            look->inodes[i] = info.inode;
    }
}

static void free_look(struct task *task)
{
    string_list_free(&((struct look *)task)->paths);
    free(task);
}

static void start_look(uv_timer_t *timer)
{
    struct folder_watch *watch = (struct folder_watch *)timer;
    watch->is_looking = true;
    task_start(timer->loop, &watch->look->task);
}

static void on_looked(struct task *task)
{
    struct look *look = (struct look *)task;
    look->watch->is_looking = false;
    if (look->missing)
        look->watch->gone(look->watch->context, look->missing);
    else
        uv_timer_start(&look->watch->timer, start_look, clock_milliseconds_to_beat(WATCH_MILLISECONDS), 0);
}

struct folder_watch *folder_watch_start(uv_loop_t *loop, const struct settings *settings,
                                        const struct string_list *paths, void (*gone)(void *context, const char *path),
                                        void *context)
{
    struct folder_watch *watch = calloc(1, sizeof *watch);
    struct look *look = calloc(1, sizeof *look + (paths->count + 2) * sizeof *look->inodes);
    if (!watch || !look || !string_list_addf(&look->paths, "%s/" LOCK_NAME, settings->agent.dir) ||
        !string_list_addf(&look->paths, "%s/%s", settings->agent.dir, channel_file_name) ||
        !string_list_merge(&look->paths, paths)) {
        if (look)
            free_look(&look->task);
        free(watch);
        return NULL;
    }
    look->task = (struct task){.work = look_at_files, .done = on_looked, .free = free_look};
    look->watch = watch;
    *watch = (struct folder_watch){.look = look, .gone = gone, .context = context};
    uv_timer_init(loop, &watch->timer);
    start_look(&watch->timer);
    return watch;
}

static void on_closed(uv_handle_t *timer)
{
    free(timer);
}

void folder_watch_close(struct folder_watch *watch)
{
    if (!watch)
        return;
    (watch->is_looking ? task_abandon : free_look)(&watch->look->task);
    uv_close((uv_handle_t *)&watch->timer, on_closed);
}
