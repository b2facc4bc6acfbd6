/* http.client, and http.client.queue: the first part of a call, until it has a connection. */
#include "builtin/activity.h"
#include "builtin/framework.h"

#include "base/text.h"
#include "base/units.h"

struct call {
    struct open_span span;
    char host[256], path[PATH_CAPACITY], error[256];
    int64_t port;
    bool has_connection;
    double queued;
};

static struct event_builder *begin_call(struct deriver *deriver, const struct call *call)
{
    struct event_builder *builder = derive_begin(deriver);
    builder_text(builder, "host", call->host);
    builder_int(builder, "port", call->port);
    builder_text(builder, "path", call->path);
    return builder;
}

static void start_call(struct deriver *deriver, const struct event *event)
{
    struct call *call =
        event->activity ? open_spans_begin(&deriver->open, activity_key(event->pid, event->activity), event) : NULL;
    if (!call)
        return;
    derive_read_text(deriver, event, "host", call->host, sizeof call->host);
    derive_read_text(deriver, event, "pathAndQuery", call->path, sizeof call->path);
    call->path[strcspn(call->path, "?")] = '\0';
    if (!event_integer(event, "port", &call->port))
        call->port = 0;
    begin_call(deriver, call);
    derive_start(deriver, event, &call->span);
}

static void end_queueing(struct call *call, const struct event *event)
{
    if (!call->has_connection)
        call->queued = (double)event->time - (double)call->span.started;
    call->has_connection = true;
}

static void note_connection(struct deriver *deriver, const struct event *event)
{
    struct call *call = derive_find_activity(deriver, event);
    if (call)
        end_queueing(call, event);
}

static void note_failure(struct deriver *deriver, const struct event *event)
{
    struct call *call = derive_find_activity(deriver, event);
    if (call)
        derive_read_text(deriver, event, "exceptionMessage", call->error, sizeof call->error);
}

static void end_call(struct deriver *deriver, const struct event *event, struct call *call)
{
    struct event_builder *builder = begin_call(deriver, call);
    derive_copy(deriver, "status", event, "statusCode");
    if (call->error[0]) {
        builder_text(builder, "error", call->error);
        end_queueing(call, event);
    }
    builder_float(builder, "queued", call->queued / MILLISECOND);
    derive_stop(deriver, event, &call->span);
}

static void stop_call(struct deriver *deriver, const struct event *event)
{
    struct call *call = derive_find_activity(deriver, event);
    if (call)
        end_call(deriver, event, call);
}

void plain_call_start(struct deriver *deriver, const struct event *event, uint64_t key, const char *host, int64_t port,
                      const char *path)
{
    struct call *call = open_spans_begin(&deriver->open, key, event);
    if (!call)
        return;
    text_put(call->host, sizeof call->host, host);
    text_put(call->path, sizeof call->path, path);
    call->port = port;
    call->has_connection = true; /* Nothing tells when it got one. */
    begin_call(deriver, call);
    derive_start(deriver, event, &call->span);
}

void plain_call_stop(struct deriver *deriver, const struct event *event, uint64_t key, const char *error)
{
    struct call *call = open_spans_find(&deriver->open, key);
    if (!call)
        return;
    text_put(call->error, sizeof call->error, error);
    end_call(deriver, event, call);
}

static void stop_queueing(struct deriver *deriver, const struct event *event)
{
    struct call *call = derive_find_activity(deriver, event);
    if (!call)
        return;
    begin_call(deriver, call);
    derive_stop(deriver, event, &call->span);
}

bool http_calls_record(struct needs *needs, bool tapped, struct error *err)
{
    return needs_add_activity_ids(needs, err) && needs_add_provider(needs, HTTP_CLIENT_PROVIDER ":0:4", tapped, err) &&
           framework_calls_record(needs, tapped, err);
}

static bool add_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    return http_calls_record(needs, true, err);
}

static const struct input call_inputs[] = {
    {HTTP_CLIENT_PROVIDER, "RequestStart", INTEREST_TARGETS, start_call},
    {HTTP_CLIENT_PROVIDER, "RequestHeadersStart", INTEREST_TARGETS, note_connection},
    {HTTP_CLIENT_PROVIDER, "RequestFailed", INTEREST_TARGETS, note_failure},
    {HTTP_CLIENT_PROVIDER, "RequestStop", INTEREST_TARGETS, stop_call},
    FRAMEWORK_CALL_INPUTS,
    {0},
};
static const struct input queue_inputs[] = {
    {HTTP_CLIENT_PROVIDER, "RequestStart", INTEREST_TARGETS, start_call},
    {HTTP_CLIENT_PROVIDER, "RequestHeadersStart", INTEREST_TARGETS, stop_queueing},
    {HTTP_CLIENT_PROVIDER, "RequestStop", INTEREST_TARGETS, stop_queueing},
    {0},
};

const struct builtin http_client_builtins[] = {
    {
        .kind = SOURCE_SPAN,
        .name = "http.client",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = "outgoing HTTP calls",
                 .fields = FIELD_NAMES("host", "port", "path", "status", "error", "queued"),
                 .stop_fields = FIELD_NAMES("status", "error", "queued")},
        .inputs = call_inputs,
        .entry_size = sizeof(struct call),
        .add_needs = add_needs,
    },
    {
        .kind = SOURCE_SPAN,
        .name = "http.client.queue",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = "waits for an HTTP connection",
                 .fields = FIELD_NAMES("host", "port", "path")},
        .inputs = queue_inputs,
        .entry_size = sizeof(struct call),
        .add_needs = add_needs,
    },
    {0},
};
