#include "control/watch.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "builtin/builtin.h"
#include "event/own.h"
#include "format/jsonl/line.h"
#include <stdlib.h>

#define MAX_BACKLOG MEGABYTE

struct watcher {
    struct connection_stream stream;
    struct tap_listener listener;
    struct control_host *host;
    struct connection *connection;
    char *name;
    struct source_spec spec;
    struct deriver *deriver; /* For a built-in source; otherwise the name is a glob. */
    struct event_builder builder;
    struct buffer line, scratch;
    uint64_t skipped;
    unsigned sessions; /* Those in whose `watchers` it is counted. */
};

static void send_line(struct watcher *watcher, const struct event *event)
{
    buffer_clear(&watcher->line);
    jsonl_append_event(&watcher->line, event, &watcher->scratch);
    buffer_append_u8(&watcher->line, '\n');
    if (!watcher->line.failed)
        connection_send(watcher->connection, watcher->line.data, watcher->line.size);
}

static void tell_of_skipped(struct watcher *watcher, int64_t time)
{
    struct event_builder builder = {0};
    builder_begin(&builder, OWN_PROVIDER, OWN_LOSS);
    builder_text(&builder, "where", "watch");
    builder_int(&builder, "count", (int64_t)watcher->skipped);
    const struct event *notice = builder_finish(&builder, time, NULL);
    if (notice)
        send_line(watcher, notice);
    builder_free(&builder);
    watcher->skipped = 0;
}

static void show(struct watcher *watcher, const struct event *event)
{
    if (connection_backlog(watcher->connection) > MAX_BACKLOG) {
        watcher->skipped++;
        return;
    }
    if (watcher->skipped)
        tell_of_skipped(watcher, event->time);
    send_line(watcher, event);
}

static const struct event *with_duration(struct watcher *watcher, const struct event *stop, int64_t started)
{
    struct value value;
    const char *name;
    builder_begin_as(&watcher->builder, stop->schema);
    for (struct value_walk walk = event_fields(stop); value_next(&walk, &name, &watcher->scratch, &value);)
        builder_value(&watcher->builder, name, &value);
    if (schema_find_field(stop->schema, "ms") < 0)
        builder_float(&watcher->builder, "ms", (double)(stop->time - started) / MILLISECOND);
    struct event *span = builder_finish(&watcher->builder, stop->time, NULL);
    if (!span)
        return stop;
    span->session = stop->session;
    span->pid = stop->pid;
    span->tid = stop->tid;
    span->process = stop->process;
    return span;
}

static void on_derived(void *context, const struct derived *derived)
{
    if (derived->phase == DERIVED_EVENT)
        show(context, derived->event);
    else if (derived->phase == DERIVED_STOP)
        show(context, with_duration(context, derived->event, derived->started));
}

static bool wants(struct tap_listener *listener, const struct schema *schema)
{
    const struct watcher *watcher = CONTAINER_OF(listener, struct watcher, listener);
    return watcher->deriver ? source_takes(&watcher->spec, schema) != INTEREST_NONE
                            : schema_is_named(schema, watcher->name);
}

static void take(struct tap_listener *listener, const struct event *event, bool is_target)
{
    struct watcher *watcher = CONTAINER_OF(listener, struct watcher, listener);
    if (watcher->deriver && (is_target || source_takes(&watcher->spec, event->schema) == INTEREST_EVERYONE))
        deriver_feed(watcher->deriver, event, on_derived, watcher);
    else if (!watcher->deriver && is_target)
        show(watcher, event);
}

/* ETW's tap carries only what someone reads. */
static void watch_sessions(struct watcher *watcher, unsigned sessions)
{
    unsigned *counts = watcher->host->session_host.plan.watchers;
    for (unsigned kind = 0; kind < SESSION_KIND_COUNT; kind++)
        counts[kind] += (sessions >> kind & 1) - (watcher->sessions >> kind & 1);
    watcher->sessions = sessions;
    session_set_watchers_changed(&watcher->host->sessions);
}

static unsigned sessions_named(const struct watcher *watcher)
{
    struct source_info info;
    if (watcher->deriver && source_describe(&watcher->spec, &info, NULL))
        return info.sessions;
    if (glob_match("kernel/*", watcher->name))
        return SESSION_BIT(SESSION_KERNEL);
    return watcher->name[0] == '*' || !strchr(watcher->name, '/') ? ALL_SESSIONS : SESSION_BIT(SESSION_USER);
}

static void on_closed(struct connection_stream *stream)
{
    struct watcher *watcher = CONTAINER_OF(stream, struct watcher, stream);
    if (watcher->host->router)
        router_remove_listener(watcher->host->router, &watcher->listener);
    watch_sessions(watcher, 0);
    deriver_free(watcher->deriver);
    builder_free(&watcher->builder);
    buffer_free(&watcher->line);
    buffer_free(&watcher->scratch);
    free(watcher->name);
    free(watcher);
}

static bool find_builtin(struct watcher *watcher, struct error *err)
{
    for (enum source_kind kind = SOURCE_ON; kind <= SOURCE_METRIC; kind++) {
        struct source_info info;
        watcher->spec = (struct source_spec){.kind = kind, .name = watcher->name, .every = SECOND};
        if (source_describe(&watcher->spec, &info, NULL) && info.is_derived)
            return deriver_create(&watcher->spec, &watcher->deriver, err);
    }
    return true;
}

bool request_watch(struct control_host *host, struct connection *connection, const json_t *request, struct error *err)
{
    struct watcher *watcher = calloc(1, sizeof *watcher);
    if (!watcher)
        return error_no_memory(err);
    watcher->stream.closed = on_closed;
    watcher->listener = (struct tap_listener){wants, take};
    watcher->host = host;
    watcher->connection = connection;
    watcher->name = text_copy(json_text_of(request, "name"));
    connection_attach(connection, &watcher->stream);
    if (!watcher->name)
        return error_no_memory(err);
    if (!find_builtin(watcher, err))
        return false;
    if (!router_add_listener(host->router, &watcher->listener))
        return error_set(err, CAUSE_FAILED, "too many are watching this agent; end one of them");
    watch_sessions(watcher, sessions_named(watcher));
    connection_reply(connection, json_pack("{sb}", "seen", router_has_shown(host->router, &watcher->listener)));
    return true;
}
