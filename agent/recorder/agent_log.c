#include "recorder/agent_log.h"
#include "base/cursor.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/file.h"
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#define LARGEST_FILE MEGABYTE
#define LARGEST_QUEUE (256 * KILOBYTE)
#define LONGEST_LINE 4000

struct agent_log {
    char *path, *older_path;
    uv_thread_t thread;
    uv_mutex_t mutex;
    uv_cond_t wake;
    /* Under the mutex. */
    struct buffer queue; /* For each line: its time, then its text, NUL-ended. */
    uint64_t dropped;
    bool is_closing;
};

static void enqueue(void *context, enum log_level level, const char *line)
{
    struct agent_log *log = context;
    uv_mutex_lock(&log->mutex);
    /* Errors get more room, so that a script that prints in a loop cannot crowd them out. */
    if (log->queue.size < (level == LOG_LEVEL_INFO ? LARGEST_QUEUE / 2 : LARGEST_QUEUE)) {
        buffer_append_u64(&log->queue, (uint64_t)clock_wall());
        buffer_printf(&log->queue, "%s%.*s%c", log_level_prefix(level), LONGEST_LINE, line, 0);
    } else {
        log->dropped++;
    }
    uv_cond_signal(&log->wake);
    uv_mutex_unlock(&log->mutex);
}

/* A failure has nowhere to be told but standard error, which gets the same lines. */
static void append_to_file(const struct agent_log *log, const struct buffer *text)
{
    struct file_info info = {0};
    if (path_describe(log->path, &info, NULL) && info.size + text->size > LARGEST_FILE) {
        if (!path_rename(log->path, log->older_path, NULL))
            return;
        info.size = 0;
    }
    struct file file;
    if (file_open(log->path, FILE_MODE_UPDATE, &file, NULL))
        file_write_at(&file, info.size, text->data, text->size, NULL);
    file_close(&file);
}

static void write_batch(const struct agent_log *log, struct buffer *batch, uint64_t dropped)
{
    if (dropped) {
        buffer_append_u64(batch, (uint64_t)clock_wall());
        buffer_printf(batch, "warning: %s lines came too fast for this log and were left out%c",
                      count_text(dropped).text, 0);
    }
    struct buffer dated = {0}, plain = {0};
    for (struct cursor lines = cursor_over(batch->data, batch->size); cursor_left(&lines);) {
        int64_t time = (int64_t)cursor_u64(&lines);
        const char *line = cursor_text(&lines);
        buffer_printf(&dated, "%.23sZ %s\n", timestamp_text(time).text, line);
        buffer_printf(&plain, "flightrec: %s\n", line);
    }
    append_to_file(log, &dated);
    fputs(buffer_text(&plain), stderr);
    fflush(stderr);
    buffer_free(&dated);
    buffer_free(&plain);
}

static void write_lines(void *context)
{
    struct agent_log *log = context;
    uv_mutex_lock(&log->mutex);
    while (log->queue.size || !log->is_closing) {
        if (!log->queue.size) {
            uv_cond_wait(&log->wake, &log->mutex);
            continue;
        }
        struct buffer batch = log->queue;
        uint64_t dropped = log->dropped;
        log->queue = (struct buffer){0};
        log->dropped = 0;
        uv_mutex_unlock(&log->mutex);
        write_batch(log, &batch, dropped);
        buffer_free(&batch);
        uv_mutex_lock(&log->mutex);
    }
    uv_mutex_unlock(&log->mutex);
}

static void free_log(struct agent_log *log)
{
    buffer_free(&log->queue);
    free(log->path);
    free(log->older_path);
    free(log);
}

static int start_thread(struct agent_log *log)
{
    int status = uv_mutex_init(&log->mutex);
    if (status)
        return status;
    status = uv_cond_init(&log->wake);
    if (!status && (status = uv_thread_create(&log->thread, write_lines, log)))
        uv_cond_destroy(&log->wake);
    if (status)
        uv_mutex_destroy(&log->mutex);
    return status;
}

bool agent_log_open(const char *agent_dir, struct agent_log **out, struct error *err)
{
    struct agent_log *log = calloc(1, sizeof *log);
    if (!log)
        return error_no_memory(err);
    log->path = path_join(agent_dir, "agent.log");
    log->older_path = path_join(agent_dir, "agent.log.1");
    int status = log->path && log->older_path ? start_thread(log) : UV_ENOMEM;
    if (status) {
        free_log(log);
        return error_from_uv(err, status, "starting the agent's log");
    }
    log_redirect(enqueue, log);
    *out = log;
    return true;
}

void agent_log_close(struct agent_log *log)
{
    if (!log)
        return;
    log_redirect(NULL, NULL);
    uv_mutex_lock(&log->mutex);
    log->is_closing = true;
    uv_cond_signal(&log->wake);
    uv_mutex_unlock(&log->mutex);
    uv_thread_join(&log->thread);
    uv_cond_destroy(&log->wake);
    uv_mutex_destroy(&log->mutex);
    free_log(log);
}
