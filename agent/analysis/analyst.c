#include "analysis/analyst.h"
#include "lua/analysers/host.h"
#include "lua/wire.h"
#include "os/file.h"
#include "os/worker_process.h"
#include <stdlib.h>

#define READ_SIZE ((size_t)64 << 10)

struct analyst {
    uv_loop_t loop;
    uv_pipe_t pipe;
    struct worker_process *process;
    struct buffer sent, received;
    uv_write_t write;
    bool is_writing, has_closed;
    char ending[128]; /* "" while the process runs. */
};

static void on_ended(void *context, const char *how)
{
    struct analyst *analyst = context;
    snprintf(analyst->ending, sizeof analyst->ending, "%s", how);
}

static void lend_room(uv_handle_t *pipe, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    struct analyst *analyst = pipe->data;
    char *data = (char *)buffer_reserve(&analyst->received, READ_SIZE);
    *room = uv_buf_init(data, data ? READ_SIZE : 0);
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *room)
{
    (void)room;
    struct analyst *analyst = pipe->data;
    if (size >= 0) {
        analyst->received.size += (size_t)size;
    } else {
        analyst->has_closed = true;
        uv_read_stop(pipe);
    }
}

/* A write fails only when the worker has gone, which the reading side tells with its cause. */
static void on_written(uv_write_t *write, int status)
{
    (void)status;
    ((struct analyst *)write->handle->data)->is_writing = false;
}

bool analyst_start(struct analyst **out, struct error *err)
{
    struct analyst *analyst = calloc(1, sizeof *analyst);
    int status = analyst ? uv_loop_init(&analyst->loop) : UV_ENOMEM;
    if (status) {
        free(analyst);
        return error_from_uv(err, status, "starting the analysers");
    }
    uv_pipe_init(&analyst->loop, &analyst->pipe, false);
    analyst->pipe.data = analyst;
    struct worker_launch launch = {&analyst->loop, &analyst->pipe, ANALYSIS_PROCESS_MEMORY, analyst, on_ended};
    if (!worker_process_spawn(&launch, &analyst->process, err) ||
        ((status = uv_read_start((uv_stream_t *)&analyst->pipe, lend_room, on_read)) &&
         !error_from_uv(err, status, "reading from the analysers"))) {
        analyst_stop(analyst);
        return false;
    }
    *out = analyst;
    return true;
}

static bool send_call(struct analyst *analyst, const char *function, const json_t *argument, struct error *err)
{
    buffer_clear(&analyst->sent);
    size_t start = wire_begin(&analyst->sent, WIRE_ANALYSE);
    wire_append_text(&analyst->sent, function);
    json_append_compact(&analyst->sent, argument);
    if (analyst->sent.failed)
        return error_no_memory(err);
    if (analyst->sent.size > WIRE_MAX_BODY)
        return error_set(err, CAUSE_FAILED, "it is larger than %s", size_text(WIRE_MAX_BODY).text);
    wire_end(&analyst->sent, start);
    uv_buf_t bytes = uv_buf_init((char *)analyst->sent.data, (unsigned)analyst->sent.size);
    analyst->is_writing = uv_write(&analyst->write, (uv_stream_t *)&analyst->pipe, &bytes, 1, on_written) == 0;
    return true;
}

/* Returns whether the message ends the call, with a result or with a failure. */
static bool take_message(struct wire_message *message, json_t **result, uint32_t *line, struct error *err)
{
    struct wire_fault fault;
    if (message->type == WIRE_FAULT && wire_read(&message->body, &fault, sizeof fault)) {
        *line = fault.line;
        return !error_set(err, CAUSE_FAILED, "%s", cursor_text(&message->body));
    }
    if (message->type != WIRE_EXPLAINED)
        return false;
    if (!(*result = json_loadb((const char *)message->body.at, cursor_left(&message->body), JSON_DECODE_ANY, NULL)))
        error_set(err, CAUSE_FAILED, "the worker's answer cannot be read");
    return true;
}

static json_t *await_answer(struct analyst *analyst, uint32_t *line, struct error *err)
{
    for (json_t *result = NULL;; uv_run(&analyst->loop, UV_RUN_ONCE)) {
        struct cursor stream = cursor_over(analyst->received.data, analyst->received.size);
        struct wire_message message;
        enum wire_result next = WIRE_INCOMPLETE;
        while (!analyst->is_writing && (next = wire_next(&stream, &message)) == WIRE_MESSAGE) {
            if (take_message(&message, &result, line, err)) {
                buffer_clear(&analyst->received);
                return result;
            }
        }
        if (next == WIRE_OVERSIZED || (analyst->has_closed && analyst->ending[0] && !analyst->is_writing)) {
            error_set(err, CAUSE_FAILED, "the worker %s", next == WIRE_OVERSIZED ? "said too much" : analyst->ending);
            return NULL;
        }
    }
}

json_t *analyst_call(struct analyst *analyst, const char *function, json_t *argument, uint32_t *line, struct error *err)
{
    *line = 0;
    bool is_sent = send_call(analyst, function, argument, err);
    json_decref(argument);
    return is_sent ? await_answer(analyst, line, err) : NULL;
}

void analyst_stop(struct analyst *analyst)
{
    if (!analyst)
        return;
    worker_process_release(analyst->process);
    uv_close((uv_handle_t *)&analyst->pipe, NULL);
    uv_run(&analyst->loop, UV_RUN_DEFAULT);
    uv_loop_close(&analyst->loop);
    buffer_free(&analyst->sent);
    buffer_free(&analyst->received);
    free(analyst);
}
