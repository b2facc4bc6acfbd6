/* link.h: one EventPipe session's connection: the request, the reply, and then the stream's bytes.
 * It never waits, and reads whatever comes: a client that does not read can hang the application. */
#pragma once
#include "session/eventpipe/endpoint.h"
#include "session/eventpipe/protocol.h"
#include <uv.h>

enum link_state { LINK_REQUESTED, LINK_STREAMING, LINK_ENDED };

struct link {
    enum link_state state;
    bool has_started;
    bool must_be_repeated; /* The runtime wants the older request, which the next link will make. */
    bool was_let_go;       /* The watchdog ended it, since the agent stood still. */
    struct error failure;  /* Why it ended without starting. */
    bool is_in_burst;      /* The latest read was a large one. */
    struct buffer input;   /* Stream bytes, for the owner to consume. */
    int64_t requested_at, started_at, heard_at;
    int64_t stop_asked_at; /* Or 0. */

    uv_poll_t poll;
    int socket, stop_socket;
    struct endpoint *endpoint;
    uint64_t session_id;
    void (*changed)(void *context);
    void *context;
};

/* `changed` is called from the loop, after new bytes or a new state. The endpoint outlives the link. */
struct link *link_open(uv_loop_t *loop, struct endpoint *endpoint, const struct session_request *request,
                       void (*changed)(void *context), void *context, struct error *err);
/* Asks the runtime to end the session, as soon as it has started. The rest of the stream still arrives. */
void link_stop(struct link *link);
/* Lets the stream end after the bytes that have been sent so far. */
void link_cut(struct link *link);
/* Reading also pauses by itself, while far too much input lies unconsumed: resume after consuming. */
void link_pause(struct link *link);
void link_resume(struct link *link);
bool link_has_unread(const struct link *link);
void link_close(struct link *link); /* Accepts NULL. The loop must run on to free it. */

/* A session of no use but for what its end sets off: a marker in every other session, and any rundown. */
struct session_request link_idle_request(void);
