/* One worker's process and pipe. A link outlives its script's interest in it, until libuv has let go of the pipe. */
#include "os/clock.h"
#include "os/worker_process.h"
#include "recorder/script_state.h"
#include <stdio.h>
#include <stdlib.h>

#define READ_SIZE ((size_t)64 << 10)
#define LARGEST_IDLE_BUFFER ((size_t)2 << 20)
/* Beside Lua's heap and the queue: the program, the derivers' state and the allocator's waste. */
#define WORKER_OVERHEAD (128 * MEGABYTE)

struct script_link {
    struct script *script; /* NULL once closed. */
    struct worker_process *process;
    uv_pipe_t pipe;
    uv_write_t write;
    struct buffer writing;
    bool is_writing, has_hung_up;
    char how_it_ended[96]; /* Empty while it runs. */
};

static void free_link(uv_handle_t *pipe)
{
    struct script_link *link = pipe->data;
    buffer_free(&link->writing);
    free(link);
}

void script_link_close(struct script *script)
{
    struct script_link *link = script->run.link;
    if (!link)
        return;
    script->run.link = NULL;
    script->generation++;
    link->script = NULL;
    worker_process_release(link->process);
    uv_close((uv_handle_t *)&link->pipe, free_link);
    buffer_free(&script->outgoing);
}

/* The pipe is read to its end first, since a worker's last message says more than its exit status. */
static void fail_if_gone(struct script_link *link)
{
    if (link->script && link->has_hung_up && link->how_it_ended[0])
        script_fail(link->script, 0, "the worker %s", link->how_it_ended);
}

static void on_ended(void *context, const char *how)
{
    struct script_link *link = context;
    snprintf(link->how_it_ended, sizeof link->how_it_ended, "%s", how);
    fail_if_gone(link);
}

static void on_allocate(uv_handle_t *pipe, size_t suggested, uv_buf_t *out)
{
    (void)suggested;
    struct script_link *link = pipe->data;
    uint8_t *room = buffer_reserve(&link->script->incoming, READ_SIZE);
    *out = uv_buf_init((char *)room, room ? READ_SIZE : 0);
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *data)
{
    (void)data;
    struct script_link *link = pipe->data;
    if (size == UV_ENOBUFS) {
        script_fail(link->script, 0, "the agent ran out of memory");
    } else if (size < 0) {
        uv_read_stop(pipe);
        link->has_hung_up = true;
        fail_if_gone(link);
    } else if (size > 0) {
        link->script->incoming.size += (size_t)size;
        script_receive(link->script);
    }
}

/* A failed write needs no handling of its own: the worker has gone, which reading finds out. */
static void on_written(uv_write_t *write, int status)
{
    struct script_link *link = write->data;
    link->is_writing = false;
    if (link->writing.capacity > LARGEST_IDLE_BUFFER)
        buffer_free(&link->writing);
    if (link->script && status == 0)
        script_link_flush(link->script);
}

void script_link_flush(struct script *script)
{
    struct script_link *link = script->run.link;
    if (link && script->outgoing.failed) {
        script_fail(script, 0, "the agent ran out of memory");
        return;
    }
    if (!link || link->is_writing || script->outgoing.size == 0)
        return;
    struct buffer spare = link->writing;
    link->writing = script->outgoing;
    script->outgoing = spare;
    buffer_clear(&script->outgoing);
    uv_buf_t data = uv_buf_init((char *)link->writing.data, (unsigned)link->writing.size);
    link->is_writing = uv_write(&link->write, (uv_stream_t *)&link->pipe, &data, 1, on_written) == 0;
}

void script_end_message(struct script *script, size_t start)
{
    wire_end(&script->outgoing, start);
    script->run.bytes_sent += script->outgoing.size - start;
}

static void send_script(struct script *script, const struct wire_limits *limits)
{
    const struct string_list *params = script->host->params;
    size_t start = wire_begin(&script->outgoing, WIRE_LOAD);
    buffer_append(&script->outgoing, limits, sizeof *limits);
    wire_append_text(&script->outgoing, script->source.text);
    for (size_t i = 0; params && i < params->count; i++)
        wire_append_text(&script->outgoing, params->items[i]);
    script_end_message(script, start);
}

bool script_link_open(struct script *script, struct error *err)
{
    const struct script_host *host = script->host;
    struct script_link *link = calloc(1, sizeof *link);
    script->run = (struct script_run){
        .link = link,
        .started_at = clock_now(),
        .earliest_untold = TIME_NEVER,
        .state = {.deadline = TIME_NEVER, .first_held = TIME_NEVER},
    };
    if (!link)
        return error_no_memory(err);
    script->generation++;
    buffer_clear(&script->incoming);
    link->script = script;
    uv_pipe_init(host->loop, &link->pipe, false);
    link->pipe.data = link->write.data = link;

    uint64_t memory = host->settings->triggers.memory;
    struct wire_limits limits = {memory, 2 * memory + 3 * script->queue_limit + WORKER_OVERHEAD,
                                 host->settings->triggers.timeout, host->is_replay};
    struct worker_launch launch = {host->loop, &link->pipe, limits.process_memory, link, on_ended};
    if (!worker_process_spawn(&launch, &link->process, err))
        return false;
    if (uv_read_start((uv_stream_t *)&link->pipe, on_allocate, on_read) < 0)
        return error_set(err, CAUSE_FAILED, "the worker's pipe cannot be read");
    send_script(script, &limits);
    script_wake_soon(script);
    return true;
}

uint32_t script_worker_pid(const struct script *script)
{
    return script->run.link ? worker_process_id(script->run.link->process) : 0;
}
