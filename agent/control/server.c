#include "control/server.h"
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "control/wire.h"
#include "os/channel.h"
#include "os/file.h"
#include <stdlib.h>

#define MAX_CONNECTIONS 256
#define READ_SIZE ((size_t)64 * 1024)

struct connection {
    uv_pipe_t pipe;
    struct control_server *server; /* NULL once it is closing. */
    struct connection *next;
    size_t references;
    struct message_lines input;
    struct buffer sending, waiting;
    uv_write_t write;
    bool has_asked;
    struct connection_stream *stream;
};

struct control_server {
    uv_pipe_t pipe;
    request_handler *handler;
    void *context;
    struct connection *connections;
    size_t count;
    bool is_answering;
};

struct connection *connection_retain(struct connection *connection)
{
    connection->references++;
    return connection;
}

void connection_release(struct connection *connection)
{
    if (--connection->references)
        return;
    buffer_free(&connection->input.bytes);
    buffer_free(&connection->sending);
    buffer_free(&connection->waiting);
    free(connection);
}

/* The stream is told here, and not in end_connection, since that can be called from within the stream's own work. */
static void on_connection_closed(uv_handle_t *pipe)
{
    struct connection *connection = CONTAINER_OF(pipe, struct connection, pipe);
    if (connection->stream)
        connection->stream->closed(connection->stream);
    connection_release(connection);
}

static void end_connection(struct connection *connection)
{
    if (!connection->server)
        return;
    struct connection **link = &connection->server->connections;
    while (*link != connection)
        link = &(*link)->next;
    *link = connection->next;
    connection->server->count--;
    connection->server = NULL;
    uv_close((uv_handle_t *)&connection->pipe, on_connection_closed);
}

static void on_sent(uv_write_t *write, int status);

static void send_waiting(struct connection *connection)
{
    if (!connection->server || connection->sending.size || (!connection->waiting.size && !connection->waiting.failed))
        return;
    struct buffer emptied = connection->sending;
    connection->sending = connection->waiting;
    connection->waiting = emptied;
    uv_buf_t part = uv_buf_init((char *)connection->sending.data, (unsigned)connection->sending.size);
    if (connection->sending.failed ||
        uv_write(&connection->write, (uv_stream_t *)&connection->pipe, &part, 1, on_sent) != 0)
        end_connection(connection);
}

static void on_sent(uv_write_t *write, int status)
{
    struct connection *connection = CONTAINER_OF(write, struct connection, write);
    buffer_clear(&connection->sending);
    if (status == 0)
        send_waiting(connection);
    else
        end_connection(connection);
}

void connection_send(struct connection *connection, const void *bytes, size_t size)
{
    if (connection->server)
        buffer_append(&connection->waiting, bytes, size);
    send_waiting(connection);
}

void connection_reply(struct connection *connection, json_t *reply)
{
    control_encode(&connection->waiting, reply);
    json_decref(reply);
    send_waiting(connection);
}

void connection_refuse(struct connection *connection, const struct error *err)
{
    connection_reply(connection, control_refusal(err));
}

size_t connection_backlog(const struct connection *connection)
{
    return connection->sending.size + connection->waiting.size;
}

void connection_attach(struct connection *connection, struct connection_stream *stream)
{
    connection->stream = stream;
}

static void take_line(struct connection *connection, const char *line, size_t size)
{
    if (connection->has_asked) {
        if (connection->stream && connection->stream->line)
            connection->stream->line(connection->stream, line, size);
        return;
    }
    connection->has_asked = true;
    struct error err;
    json_t *request = control_decode(line, size, &err);
    if (request)
        connection->server->handler(connection->server->context, connection, request);
    else
        connection_refuse(connection, &err);
    json_decref(request);
}

static void lend_room(uv_handle_t *pipe, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    char *at = (char *)buffer_reserve(&CONTAINER_OF(pipe, struct connection, pipe)->input.bytes, READ_SIZE);
    *room = uv_buf_init(at, at ? READ_SIZE : 0);
}

static void on_read(uv_stream_t *pipe, ssize_t count, const uv_buf_t *room)
{
    (void)room;
    struct connection *connection = CONTAINER_OF(pipe, struct connection, pipe);
    connection->input.bytes.size += count > 0 ? (size_t)count : 0;
    size_t size;
    for (const char *line; connection->server && (line = message_lines_next(&connection->input, &size));)
        take_line(connection, line, size);
    if (count < 0 || message_lines_pending(&connection->input) > CONTROL_MAX_REQUEST)
        end_connection(connection);
}

static void start_reading(struct connection *connection)
{
    if (uv_read_start((uv_stream_t *)&connection->pipe, lend_room, on_read) != 0)
        end_connection(connection);
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct control_server *server = CONTAINER_OF(listener, struct control_server, pipe);
    struct connection *connection = status == 0 ? calloc(1, sizeof *connection) : NULL;
    if (!connection) {
        log_error("taking a command: %s", uv_strerror(status ? status : UV_ENOMEM));
        return;
    }
    uv_pipe_init(listener->loop, &connection->pipe, 0);
    connection->references = 1;
    connection->server = server;
    connection->next = server->connections;
    server->connections = connection;
    server->count++;
    if (uv_accept(listener, (uv_stream_t *)&connection->pipe) != 0 || server->count > MAX_CONNECTIONS)
        end_connection(connection);
    else if (server->is_answering)
        start_reading(connection);
}

void control_server_answer(struct control_server *server)
{
    if (server->is_answering)
        return;
    server->is_answering = true;
    for (struct connection *each = server->connections, *next; each; each = next) {
        next = each->next;
        start_reading(each);
    }
}

bool control_server_open(uv_loop_t *loop, const char *folder, request_handler *handler, void *context,
                         struct control_server **out, struct error *err)
{
    struct control_server *server = calloc(1, sizeof *server);
    if (!server)
        return error_no_memory(err);
    uv_pipe_init(loop, &server->pipe, 0);
    server->handler = handler;
    server->context = context;
    bool ok = channel_bind(&server->pipe, folder, err);
    int status = ok ? uv_listen((uv_stream_t *)&server->pipe, MAX_CONNECTIONS, on_connection) : 0;
    if (ok && status == 0) {
        *out = server;
        return true;
    }
    control_server_close(server);
    return ok && error_from_uv(err, status, "listening for commands");
}

static void on_server_closed(uv_handle_t *pipe)
{
    free(CONTAINER_OF(pipe, struct control_server, pipe));
}

void control_server_close(struct control_server *server)
{
    if (!server)
        return;
    while (server->connections)
        end_connection(server->connections);
    uv_close((uv_handle_t *)&server->pipe, on_server_closed);
}
