#include "lua/worker.h"
#include "base/id_map.h"
#include "lua/analysers/host.h"
#include "lua/engine.h"
#include "lua/event_object.h"
#include "lua/handover.h"
#include "lua/outbox.h"
#include "os/worker_process.h"
#include <stdlib.h>
#include <uv.h>

#define READ_SIZE ((size_t)256 << 10)
#define INBOX_HORIZON (10 * SECOND)
/* What an event's message has before the part that is held. */
#define EVENT_PREFIX_SIZE (WIRE_HEADER_SIZE + sizeof(uint32_t))

struct worker {
    struct engine engine;
    struct inbox inbox;
    struct id_map schemas;
};

static _Noreturn void die_of_memory(void)
{
    outbox_die(0, WIRE_NO_RULE, "the worker ran out of memory; raise triggers.memory");
}

static void add_schema(struct worker *worker, struct cursor body)
{
    struct error err;
    uint32_t id = cursor_u32(&body);
    struct schema *schema = wire_read_schema(&body, &err);
    if (!schema)
        outbox_die(0, WIRE_NO_RULE, "%s", err.message);
    if (!id_map_put(&worker->schemas, id, schema))
        die_of_memory();
}

static void forget_schema(struct worker *worker, struct cursor body)
{
    struct schema *schema = id_map_remove(&worker->schemas, cursor_u32(&body));
    if (schema)
        event_object_forget(worker->engine.lua, schema);
    schema_release(schema);
}

static void hold_event(struct worker *worker, struct cursor body)
{
    struct schema *schema = id_map_get(&worker->schemas, cursor_u32(&body));
    struct cursor held = body;
    cursor_take(&body, cursor_u16(&body) * sizeof(uint16_t));
    int64_t time = (int64_t)cursor_u64(&body);
    if (!schema || body.failed)
        outbox_die(0, WIRE_NO_RULE, "the worker got an event that it cannot read");
    if (!inbox_add(&worker->inbox, time, schema, held.at, cursor_left(&held)))
        die_of_memory();
}

static void run_first_event(struct worker *worker)
{
    const struct held_event *event = inbox_first(&worker->inbox);
    engine_run_event(&worker->engine, event);
    outbox_state.bytes_done += EVENT_PREFIX_SIZE + event->size;
    outbox_state.events_done++;
    inbox_drop_first(&worker->inbox);
}

static bool is_proven(const struct engine *engine, const struct wire_progress *progress)
{
    return engine->deadline <= proof_for(engine->deadline_pid, progress->proven, &progress->apart);
}

static bool may_pass(const struct engine *engine, const struct wire_progress *progress)
{
    return is_proven(engine, progress) || engine->deadline <= progress->forced ||
           (!engine->needs_proof && engine->deadline < progress->likely);
}

/* An event at the very time of a deadline runs before it. Later ones wait for it, so that one that was still in a
 * buffer can take its place before them. Returns whether a deadline is left waiting for proof. */
static bool run_until(struct worker *worker, const struct wire_progress *progress)
{
    struct engine *engine = &worker->engine;
    for (bool is_exact = false;;) {
        const struct held_event *event = inbox_first(&worker->inbox);
        bool has_event = event && event->time <= progress->likely;
        bool is_due = has_event ? engine->deadline < event->time : engine->deadline <= progress->likely;
        if (is_due && !is_exact) {
            engine_find_deadline(engine);
            is_exact = true;
            continue;
        }
        if (is_due ? !may_pass(engine, progress) : !has_event)
            return is_due && engine->needs_proof;
        if (is_due)
            engine_run_deadline(engine, engine->needs_proof && !is_proven(engine, progress));
        else
            run_first_event(worker);
        is_exact = false;

        /* A long batch must not look like a hang, nor keep a firing waiting. */
        if (sandbox_has_ticked()) {
            engine_note_lag(engine, (int64_t)(uv_hrtime() - progress->sent_at));
            outbox_send_state();
            outbox_flush();
        }
    }
}

static void advance(struct worker *worker, struct cursor body)
{
    struct wire_progress progress = {0};
    wire_read(&body, &progress, sizeof progress);
    sandbox_pace_collector();
    engine_note_lag(&worker->engine, (int64_t)(uv_hrtime() - progress.sent_at));
    worker->inbox.horizon = time_add(progress.likely, INBOX_HORIZON);
    outbox_state.is_blocked = false;
    outbox_state.is_blocked = run_until(worker, &progress);
    outbox_state.serial = progress.serial;
    outbox_state.deadline = worker->engine.deadline;
    outbox_state.deadline_pid = worker->engine.deadline_pid;
    outbox_state.first_held = inbox_first(&worker->inbox) ? inbox_first(&worker->inbox)->time : TIME_NEVER;
    outbox_send_state();
}

static void handle(struct worker *worker, struct wire_message *message)
{
    if (message->type == WIRE_ANALYSE && !worker->engine.is_loaded) {
        analysis_host_call(message->body);
        return;
    }
    if (message->type != WIRE_EVENT)
        outbox_state.bytes_done += WIRE_HEADER_SIZE + cursor_left(&message->body);
    if (worker->engine.is_loaded == (message->type == WIRE_LOAD))
        _Exit(EXIT_FAILURE);
    switch (message->type) {
    case WIRE_LOAD:
        engine_load(&worker->engine, message->body);
        break;
    case WIRE_BEGIN:
        engine_begin(&worker->engine, (int64_t)cursor_u64(&message->body));
        break;
    case WIRE_SCHEMA:
        add_schema(worker, message->body);
        break;
    case WIRE_FORGET:
        forget_schema(worker, message->body);
        break;
    case WIRE_EVENT:
        hold_event(worker, message->body);
        break;
    case WIRE_PROGRESS:
        advance(worker, message->body);
        break;
    case WIRE_HAND_OVER:
        handover_send(&worker->engine);
        break;
    case WIRE_INHERIT:
        handover_receive(&worker->engine, message->body);
        break;
    case WIRE_EXPLAIN:
        engine_explain(&worker->engine, message->body);
        break;
    default:
        _Exit(EXIT_FAILURE);
    }
}

/* It leaves by _Exit: the confined process can run no exit handlers, and has nothing to put away. */
void worker_serve(void)
{
    static struct worker worker;
    static struct buffer received;
    for (;;) {
        uint8_t *room = buffer_reserve(&received, READ_SIZE);
        if (!room)
            die_of_memory();
        size_t got = worker_pipe_read(room, READ_SIZE);
        if (got == 0)
            _Exit(EXIT_SUCCESS);
        received.size += got;

        struct cursor stream = cursor_over(received.data, received.size);
        struct wire_message message;
        enum wire_result result;
        while ((result = wire_next(&stream, &message)) == WIRE_MESSAGE)
            handle(&worker, &message);
        if (result == WIRE_OVERSIZED)
            _Exit(EXIT_FAILURE);
        buffer_consume(&received, received.size - cursor_left(&stream));
        outbox_flush();
    }
}
