/* server.h: the agent's end of the control channel. A connection carries one request. */
#pragma once
#include "base/buffer.h"
#include <jansson.h>
#include <uv.h>

struct control_server;
struct connection;

typedef void request_handler(void *context, struct connection *connection, const json_t *request);

/* Connections are taken at once, and read only after control_server_answer. */
bool control_server_open(uv_loop_t *loop, const char *folder, request_handler *handler, void *context,
                         struct control_server **out, struct error *err);
void control_server_answer(struct control_server *server);
/* Ends every connection. Accepts NULL. The loop must run on to free it. */
void control_server_close(struct control_server *server);

/* A connection that is retained outlives its peer; what is then sent is discarded. */
struct connection *connection_retain(struct connection *connection);
void connection_release(struct connection *connection);
/* Takes the reply, which may be NULL after a failed json_pack. */
void connection_reply(struct connection *connection, json_t *reply);
void connection_refuse(struct connection *connection, const struct error *err);
void connection_send(struct connection *connection, const void *bytes, size_t size);
/* The bytes that the peer has not taken yet. */
size_t connection_backlog(const struct connection *connection);

/* For a request that goes on. */
struct connection_stream {
    void (*line)(struct connection_stream *stream, const char *line, size_t size); /* Each further line; may be NULL. */
    void (*closed)(struct connection_stream *stream);
};
void connection_attach(struct connection *connection, struct connection_stream *stream);
