#include "control/emit.h"
#include "base/array.h"
#include "format/jsonl/line.h"
#include "os/clock.h"
#include <inttypes.h>
#include <stdlib.h>

struct emitter {
    struct connection_stream stream;
    struct control_host *host;
    struct connection *connection;
    struct jsonl_parser *parser;
    uint64_t events;
    bool has_replied;
};

static bool publish_line(struct emitter *emitter, const char *line, size_t size, struct error *err)
{
    if (emitter->host->is_closing)
        return error_set(err, CAUSE_NO_AGENT, "the agent is ending");
    bool has_time;
    struct event *event = jsonl_parse_line(emitter->parser, line, size, &has_time, err);
    if (!event)
        return false;
    /* A time in the future would hold the event back from the rules, and stretch every snapshot's end. */
    int64_t now = clock_now();
    event->time = has_time ? LESSER(event->time, now) : now;
    event->session = SESSION_USER;
    emitter->host->publish(emitter->host, event);
    emitter->events++;
    return true;
}

static void on_line(struct connection_stream *stream, const char *line, size_t size)
{
    struct emitter *emitter = CONTAINER_OF(stream, struct emitter, stream);
    struct error err;
    if (emitter->has_replied || (size && publish_line(emitter, line, size, &err)))
        return;
    emitter->has_replied = true;
    if (size) {
        error_wrap(&err, "event %" PRIu64, emitter->events + 1);
        connection_refuse(emitter->connection, &err);
    } else {
        connection_reply(emitter->connection, json_pack("{sI}", "events", (json_int_t)emitter->events));
    }
}

static void on_closed(struct connection_stream *stream)
{
    struct emitter *emitter = CONTAINER_OF(stream, struct emitter, stream);
    jsonl_parser_free(emitter->parser);
    free(emitter);
}

bool request_emit(struct control_host *host, struct connection *connection, const json_t *request, struct error *err)
{
    (void)request;
    struct emitter *emitter = calloc(1, sizeof *emitter);
    if (!emitter || !(emitter->parser = jsonl_parser_create())) {
        free(emitter);
        return error_no_memory(err);
    }
    emitter->stream = (struct connection_stream){on_line, on_closed};
    emitter->host = host;
    emitter->connection = connection;
    connection_attach(connection, &emitter->stream);
    return true;
}
