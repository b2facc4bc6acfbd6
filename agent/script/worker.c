#include "script/worker.h"
#include "base/array.h"
#include "base/json.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "os/worker_process.h"
#include <stdio.h>
#include <stdlib.h>

#define READ_SIZE ((size_t)64 << 10)
#define LARGEST_IDLE_BUFFER ((size_t)2 << 20)
#define LARGEST_QUESTION ((size_t)1 << 20)
#define SMALLEST_QUEUE (4 * MEGABYTE)
#define LARGEST_QUEUE GIGABYTE
/* Beside Lua's heap and the queue: the program, the derivers' state and the allocator's waste. */
#define WORKER_OVERHEAD (128 * MEGABYTE)

struct worker {
    struct worker_listener listener;
    struct worker_position position;
    size_t queue_limit;
    struct worker_process *process;
    uv_pipe_t pipe;
    uv_write_t write;
    struct buffer outgoing, writing;
    bool is_writing, has_hung_up;
    char how_it_ended[160]; /* Empty while it runs. */
};

size_t worker_queue_limit(const struct settings *settings)
{
    return (size_t)GREATER(SMALLEST_QUEUE, LESSER(LARGEST_QUEUE, settings->triggers.memory / 2));
}

static void free_worker(uv_handle_t *pipe)
{
    struct worker *worker = pipe->data;
    buffer_free(&worker->outgoing);
    buffer_free(&worker->writing);
    free(worker);
}

void worker_close(struct worker *worker)
{
    if (!worker)
        return;
    worker_process_release(worker->process);
    uv_close((uv_handle_t *)&worker->pipe, free_worker);
}

/* The pipe is read to its end first, since a worker's last message says more than its exit status. */
static void fail_if_gone(struct worker *worker)
{
    if (worker->has_hung_up && worker->how_it_ended[0])
        worker->listener.failed(worker->listener.context, worker->how_it_ended);
}

static void on_ended(void *context, const char *how)
{
    struct worker *worker = context;
    snprintf(worker->how_it_ended, sizeof worker->how_it_ended, "the worker %s", how);
    fail_if_gone(worker);
}

/* On Windows a read may be pending in it, so each pipe needs its own. */
static void lend_room(uv_handle_t *pipe, size_t suggested, uv_buf_t *out)
{
    (void)suggested;
    *out = uv_buf_init((char *)((struct worker *)pipe->data + 1), READ_SIZE);
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *data)
{
    struct worker *worker = pipe->data;
    if (size < 0) {
        uv_read_stop(pipe);
        worker->has_hung_up = true;
        fail_if_gone(worker);
    } else if (size > 0) {
        worker->listener.received(worker->listener.context, data->base, (size_t)size);
    }
}

/* A failed write needs no handling of its own: the worker has gone, which reading finds out. */
static void on_written(uv_write_t *write, int status)
{
    struct worker *worker = write->data;
    worker->is_writing = false;
    if (worker->writing.capacity > LARGEST_IDLE_BUFFER)
        buffer_free(&worker->writing);
    if (status == 0 && !uv_is_closing((uv_handle_t *)&worker->pipe))
        worker_flush(worker);
}

void worker_flush(struct worker *worker)
{
    if (worker->outgoing.failed) {
        worker->listener.failed(worker->listener.context, "the agent ran out of memory");
        return;
    }
    if (worker->is_writing || worker->outgoing.size == 0)
        return;
    struct buffer spare = worker->writing;
    worker->writing = worker->outgoing;
    worker->outgoing = spare;
    buffer_clear(&worker->outgoing);
    uv_buf_t data = uv_buf_init((char *)worker->writing.data, (unsigned)worker->writing.size);
    worker->is_writing = uv_write(&worker->write, (uv_stream_t *)&worker->pipe, &data, 1, on_written) == 0;
}

static void end_message(struct worker *worker, size_t start)
{
    wire_end(&worker->outgoing, start);
    worker->position.bytes_sent += worker->outgoing.size - start;
}

static void send_script(struct worker *worker, const struct wire_limits *limits, const struct script_source *source,
                        const struct string_list *params)
{
    size_t start = wire_begin(&worker->outgoing, WIRE_LOAD);
    buffer_append(&worker->outgoing, limits, sizeof *limits);
    wire_append_text(&worker->outgoing, source->text);
    for (size_t i = 0; params && i < params->count; i++)
        wire_append_text(&worker->outgoing, params->items[i]);
    /* The last of a name wins, so the script's own come after those for all. */
    for (size_t i = 0; params && i < params->count; i++)
        if (param_within(source, params->items[i]))
            wire_append_text(&worker->outgoing, param_within(source, params->items[i]));
    end_message(worker, start);
}

void worker_send_beginning(struct worker *worker, int64_t time)
{
    size_t start = wire_begin(&worker->outgoing, WIRE_BEGIN);
    buffer_append_u64(&worker->outgoing, (uint64_t)time);
    end_message(worker, start);
    worker->position.earliest_untold = INT64_MIN; /* The answer to a progress names the first deadline. */
}

void worker_send_schema(struct worker *worker, uint32_t id, const struct schema *schema)
{
    size_t start = wire_begin(&worker->outgoing, WIRE_SCHEMA);
    buffer_append_u32(&worker->outgoing, id);
    wire_append_schema(&worker->outgoing, schema);
    end_message(worker, start);
}

void worker_forget_schema(struct worker *worker, uint32_t id)
{
    size_t start = wire_begin(&worker->outgoing, WIRE_FORGET);
    buffer_append_u32(&worker->outgoing, id);
    end_message(worker, start);
}

void worker_send_event(struct worker *worker, uint32_t schema_id, const uint16_t *subscriptions, uint16_t count,
                       const struct event *event)
{
    size_t start = wire_begin(&worker->outgoing, WIRE_EVENT);
    buffer_append_u32(&worker->outgoing, schema_id);
    buffer_append_u16(&worker->outgoing, count);
    for (size_t i = 0; i < count; i++)
        buffer_append_u16(&worker->outgoing, subscriptions[i]);
    wire_append_event(&worker->outgoing, event);
    end_message(worker, start);
    worker->position.events_sent++;
    worker->position.earliest_untold = LESSER(worker->position.earliest_untold, event->time);
}

void worker_send_progress(struct worker *worker, struct wire_progress progress)
{
    progress.serial++;
    progress.sent_at = uv_hrtime();
    size_t start = wire_begin(&worker->outgoing, WIRE_PROGRESS);
    buffer_append(&worker->outgoing, &progress, sizeof progress);
    end_message(worker, start);
    worker->position.progress = progress;
    worker->position.earliest_untold = TIME_NEVER;
}

void worker_ask_for_handover(struct worker *worker)
{
    end_message(worker, wire_begin(&worker->outgoing, WIRE_HAND_OVER));
}

void worker_send_inheritance(struct worker *worker, struct cursor piece)
{
    size_t start = wire_begin(&worker->outgoing, WIRE_INHERIT);
    buffer_append(&worker->outgoing, piece.at, cursor_left(&piece));
    end_message(worker, start);
    worker->position.earliest_untold = INT64_MIN;
}

void worker_send_question(struct worker *worker, const json_t *subscriptions, const json_t *catalog)
{
    struct buffer *out = &worker->outgoing;
    size_t start = wire_begin(out, WIRE_EXPLAIN);
    buffer_append_text(out, "{\"subscriptions\":");
    json_append_compact(out, subscriptions);
    buffer_append_text(out, ",\"catalog\":[");
    for (size_t i = 0; i < json_array_size(catalog) && out->size - start < LARGEST_QUESTION; i++) {
        buffer_append_text(out, i ? "," : "");
        json_append_compact(out, json_array_get(catalog, i));
    }
    buffer_append_text(out, "]}");
    end_message(worker, start);
}

bool worker_start(const struct script_host *host, const struct script_source *source, struct worker_listener listener,
                  struct worker **out, struct error *err)
{
    struct worker *worker = malloc(sizeof *worker + READ_SIZE);
    if (!worker)
        return error_no_memory(err);
    *worker = (struct worker){
        listener,
        {clock_now(), .earliest_untold = TIME_NEVER, .state = {.deadline = TIME_NEVER, .first_held = TIME_NEVER}},
        .queue_limit = worker_queue_limit(host->settings),
    };
    uv_pipe_init(host->loop, &worker->pipe, false);
    worker->pipe.data = worker->write.data = worker;

    uint64_t memory = host->settings->triggers.memory;
    struct wire_limits limits = {memory, 2 * memory + 3 * worker->queue_limit + WORKER_OVERHEAD,
                                 host->settings->triggers.timeout, host->is_replay};
    struct worker_launch launch = {host->loop, &worker->pipe, limits.process_memory, worker, on_ended};
    if (!worker_process_spawn(&launch, &worker->process, err) ||
        !(uv_read_start((uv_stream_t *)&worker->pipe, lend_room, on_read) == 0 ||
          error_set(err, CAUSE_FAILED, "the worker's pipe cannot be read"))) {
        worker_close(worker);
        return false;
    }
    send_script(worker, &limits, source, host->params);
    *out = worker;
    return true;
}

uint32_t worker_pid(const struct worker *worker)
{
    return worker_process_id(worker->process);
}

const struct worker_position *worker_position(const struct worker *worker)
{
    return &worker->position;
}

bool worker_take_state(struct worker *worker, const struct wire_state *state)
{
    struct worker_position *position = &worker->position;
    if (state->serial > position->progress.serial || state->bytes_done > position->bytes_sent ||
        state->events_done > position->events_sent)
        return false;
    position->state = *state;
    return true;
}

bool worker_is_idle(const struct worker *worker)
{
    return worker->position.state.serial == worker->position.progress.serial;
}

size_t worker_backlog(const struct worker *worker)
{
    return (size_t)GREATER(worker->position.bytes_sent - worker->position.state.bytes_done, worker->outgoing.size);
}

size_t worker_unflushed(const struct worker *worker)
{
    return worker->outgoing.size;
}
