#include "recorder/agent_log.h"
#include "base/cursor.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/task.h"
#include <stdlib.h>
#include <uv.h>

#define LARGEST_FILE MEGABYTE
#define LARGEST_QUEUE (256 * KILOBYTE)
#define LONGEST_LINE 4000
#define PATIENCE_AT_THE_END (2 * SECOND)
#define STANDARD_ERROR 2

/* The file or standard error. Each has its own thread, so that one that stalls does not silence the other. */
struct outlet {
    struct task ending;
    char *path, *older_path; /* NULL for standard error. */
    uv_thread_t thread;
    uv_mutex_t mutex;
    uv_cond_t wake;
    /* Under the mutex. */
    struct buffer queue; /* For each line: its time, then its text, NUL-ended. */
    uint64_t dropped;
    bool is_closing;
};

struct agent_log {
    struct outlet *file, *standard_error;
};

static void enqueue(struct outlet *outlet, enum log_level level, const char *line)
{
    uv_mutex_lock(&outlet->mutex);
    /* Errors get more room, so that a script that prints in a loop cannot crowd them out. */
    if (outlet->queue.size < (level == LOG_LEVEL_INFO ? LARGEST_QUEUE / 2 : LARGEST_QUEUE)) {
        buffer_append_u64(&outlet->queue, (uint64_t)clock_wall());
        buffer_printf(&outlet->queue, "%s%.*s%c", log_level_prefix(level), LONGEST_LINE, line, 0);
    } else {
        outlet->dropped++;
    }
    uv_cond_signal(&outlet->wake);
    uv_mutex_unlock(&outlet->mutex);
}

static void take_line(void *context, enum log_level level, const char *line)
{
    struct agent_log *log = context;
    enqueue(log->file, level, line);
    enqueue(log->standard_error, level, line);
}

static void append_to_file(const struct outlet *outlet, const struct buffer *text)
{
    struct file_info info = {0};
    if (path_describe(outlet->path, &info, NULL) && info.size + text->size > LARGEST_FILE) {
        if (!path_rename(outlet->path, outlet->older_path, NULL))
            return;
        info.size = 0;
    }
    struct file file;
    if (file_open(outlet->path, FILE_MODE_UPDATE, &file, NULL))
        file_write_at(&file, info.size, text->data, text->size, NULL);
    file_close(&file);
}

/* Not through stdio: a stuck write would hold the lock that exit needs. */
static void append_to_standard_error(const struct buffer *text)
{
    static char name[] = "standard error";
    file_write(&(struct file){STANDARD_ERROR, name}, text->data, text->size, NULL);
}

/* A failure has nowhere to be told but the other outlet, which gets the same lines. */
static void write_batch(const struct outlet *outlet, struct buffer *batch, uint64_t dropped)
{
    if (dropped) {
        buffer_append_u64(batch, (uint64_t)clock_wall());
        buffer_printf(batch, "warning: %s lines came too fast for this log and were left out%c",
                      count_text(dropped).text, 0);
    }
    struct buffer text = {0};
    for (struct cursor lines = cursor_over(batch->data, batch->size); cursor_left(&lines);) {
        int64_t time = (int64_t)cursor_u64(&lines);
        const char *line = cursor_text(&lines);
        if (outlet->path)
            buffer_printf(&text, "%.23sZ %s\n", timestamp_text(time).text, line);
        else
            buffer_printf(&text, "flightrec: %s\n", line);
    }
    if (outlet->path)
        append_to_file(outlet, &text);
    else
        append_to_standard_error(&text);
    buffer_free(&text);
}

static void write_lines(void *context)
{
    struct outlet *outlet = context;
    uv_mutex_lock(&outlet->mutex);
    while (outlet->queue.size || !outlet->is_closing) {
        if (!outlet->queue.size) {
            uv_cond_wait(&outlet->wake, &outlet->mutex);
            continue;
        }
        struct buffer batch = outlet->queue;
        uint64_t dropped = outlet->dropped;
        outlet->queue = (struct buffer){0};
        outlet->dropped = 0;
        uv_mutex_unlock(&outlet->mutex);
        write_batch(outlet, &batch, dropped);
        buffer_free(&batch);
        uv_mutex_lock(&outlet->mutex);
    }
    uv_mutex_unlock(&outlet->mutex);
}

static void free_outlet(struct outlet *outlet)
{
    buffer_free(&outlet->queue);
    free(outlet->path);
    free(outlet->older_path);
    free(outlet);
}

static int start_thread(struct outlet *outlet)
{
    int status = uv_mutex_init(&outlet->mutex);
    if (status)
        return status;
    status = uv_cond_init(&outlet->wake);
    if (!status && (status = uv_thread_create(&outlet->thread, write_lines, outlet)))
        uv_cond_destroy(&outlet->wake);
    if (status)
        uv_mutex_destroy(&outlet->mutex);
    return status;
}

/* With no folder it is standard error. */
static int open_outlet(const char *folder, struct outlet **out)
{
    struct outlet *outlet = calloc(1, sizeof *outlet);
    if (!outlet)
        return UV_ENOMEM;
    if (folder) {
        outlet->path = path_join(folder, "agent.log");
        outlet->older_path = path_join(folder, "agent.log.1");
    }
    int status = !folder || (outlet->path && outlet->older_path) ? start_thread(outlet) : UV_ENOMEM;
    if (status)
        free_outlet(outlet);
    else
        *out = outlet;
    return status;
}

static void end_thread(struct task *ending)
{
    struct outlet *outlet = (struct outlet *)ending;
    uv_mutex_lock(&outlet->mutex);
    outlet->is_closing = true;
    uv_cond_signal(&outlet->wake);
    uv_mutex_unlock(&outlet->mutex);
    uv_thread_join(&outlet->thread);
    uv_cond_destroy(&outlet->wake);
    uv_mutex_destroy(&outlet->mutex);
}

static void free_if_ended(struct task *ending)
{
    if (((struct outlet *)ending)->is_closing)
        free_outlet((struct outlet *)ending);
}

static void close_outlet(struct outlet *outlet)
{
    if (!outlet)
        return;
    outlet->ending = (struct task){.work = end_thread, .free = free_if_ended};
    if (task_run(&outlet->ending, PATIENCE_AT_THE_END, NULL))
        free_outlet(outlet);
}

bool agent_log_open(const char *agent_dir, struct agent_log **out, struct error *err)
{
    struct agent_log *log = calloc(1, sizeof *log);
    int status = log ? open_outlet(agent_dir, &log->file) : UV_ENOMEM;
    if (status || (status = open_outlet(NULL, &log->standard_error))) {
        agent_log_close(log);
        return error_from_uv(err, status, "starting the agent's log");
    }
    log_redirect(take_line, log);
    *out = log;
    return true;
}

void agent_log_close(struct agent_log *log)
{
    if (!log)
        return;
    log_redirect(NULL, NULL);
    close_outlet(log->file);
    close_outlet(log->standard_error);
    free(log);
}
