/* worker.h: the agent's end of one worker: its process, its pipe, what it has been sent and how far it has got.
 * A script has one at a time. Messages are buffered until worker_flush. */
#pragma once
#include "lua/wire.h"
#include "script/host.h"

struct worker;

struct worker_listener {
    void *context;
    void (*received)(void *context, const void *bytes, size_t size);
    void (*failed)(void *context, const char *why); /* The listener then closes it. */
};

struct worker_position {
    int64_t started_at;
    uint64_t bytes_sent, events_sent;
    int64_t earliest_untold;       /* Of the events sent since the last progress. */
    struct wire_progress progress; /* The last that it was told. */
    struct wire_state state;       /* The last that it reported. */
};

/* The most bytes that may wait for one worker, in the agent and again in the worker. */
size_t worker_queue_limit(const struct settings *settings);

/* Starts the process and sends it the script. */
bool worker_start(const struct script_host *host, const struct script_source *source, struct worker_listener listener,
                  struct worker **out, struct error *err);
void worker_close(struct worker *worker); /* No callback follows. Accepts NULL. The loop must run on to free it. */
uint32_t worker_pid(const struct worker *worker);

const struct worker_position *worker_position(const struct worker *worker);
/* False for a state that claims more than was sent. */
bool worker_take_state(struct worker *worker, const struct wire_state *state);
bool worker_is_idle(const struct worker *worker);   /* It has run all that it was told to. */
size_t worker_backlog(const struct worker *worker); /* The bytes that it has been sent and has not run. */
size_t worker_unflushed(const struct worker *worker);

void worker_send_beginning(struct worker *worker, int64_t time);
void worker_send_schema(struct worker *worker, uint32_t id, const struct schema *schema);
void worker_forget_schema(struct worker *worker, uint32_t id);
void worker_send_event(struct worker *worker, uint32_t schema_id, const uint16_t *subscriptions, uint16_t count,
                       const struct event *event);
void worker_send_progress(struct worker *worker, struct wire_progress progress);
void worker_ask_for_handover(struct worker *worker);
void worker_send_inheritance(struct worker *worker, struct cursor piece);
void worker_send_question(struct worker *worker, const json_t *subscriptions, const json_t *catalog);
/* Starts writing, unless a write is under way; then it follows by itself. It may call `failed`. */
void worker_flush(struct worker *worker);
