/* http.request.
 *
 * ASP.NET Core's EventSource gives a request's method, path and activity id. Just after its start and before its stop,
 * the bridge adds the rest, unless another tool has taken the bridge or only a cause asked for requests. */
#include "builtin/activity.h"
#include "builtin/bridge.h"
#include "builtin/framework.h"

#include "base/array.h"
#include "base/text.h"

#include <stdio.h>

#define LISTENER "Microsoft.AspNetCore"
#define BEGIN_EVENT HOSTING_PROVIDER ".BeginRequest"
#define END_EVENT HOSTING_PROVIDER ".EndRequest"
#define FAILURE_EVENT HOSTING_PROVIDER ".UnhandledException"
/* Reading Activity.Id would fix its flags, which the application may yet change before it sends them on.
 * Of the headers only the names are read, and only those that Kestrel has no field for. */
#define BEGIN_PROPERTIES                                                                                               \
    "Key=httpContext.TraceIdentifier;Trace=*Activity.TraceId;Span=*Activity.SpanId;Kept=*Activity.Recorded;"           \
    "Names=httpContext.Request.Headers.Unknown.Keys.*Enumerate"
#define END_PROPERTIES                                                                                                 \
    "Key=httpContext.TraceIdentifier;Status=httpContext.Response.StatusCode;Type=httpContext.Response.ContentType"
#define FILTERS                                                                                                        \
    BRIDGE_FILTER(LISTENER, BEGIN_EVENT, BEGIN_PROPERTIES)                                                             \
    BRIDGE_FILTER(LISTENER, END_EVENT, END_PROPERTIES) BRIDGE_FILTER(LISTENER, FAILURE_EVENT, END_PROPERTIES)

#define ACTIVITY_EVENT HOSTING_PROVIDER ".HttpRequestIn"
#define NANOSECONDS_PER_TICK 100
#define NEGOTIATE "/negotiate"
enum { STATUS_SWITCHING = 101, STATUS_OK = 200, STATUS_FAILED = 500 };

struct request {
    struct open_span span;
    /* The application can change its TraceIdentifier, and can end the request's activity early with a logging scope
     * that it disposes of in the wrong place. So a request is found by either. */
    uint64_t alias;
    int64_t status;
    bool is_told, is_bridged;
    bool is_hosts;                    /* IIS has told of it, and ASP.NET Core not yet. */
    bool is_stream, asked_for_stream; /* The first may be a guess from its path. */
    char method[16], path[PATH_CAPACITY], id[128];
};

/* What is known of a process, or that a path serves streams. */
struct knowledge {
    struct open_span span;
    bool has_event_source, has_bridge;
    enum request_host host;
    bool is_hub;
};

static struct knowledge *knowledge_of_process(struct deriver *deriver, const struct event *event)
{
    struct knowledge *process = open_spans_find(&deriver->known, process_key(event));
    return process ? process : open_spans_begin(&deriver->known, process_key(event), event);
}

/* One key for /events/17 and /events/f3a9, and for every process of that name. */
static uint64_t route_key(const struct request *request, const char *method, const char *path, size_t size)
{
    uint64_t key = span_key(span_key(0, request->span.process, strlen(request->span.process)), method, strlen(method));
    for (const char *part = path, *end = path + size; part < end;) {
        size_t length = LESSER(strcspn(part, "/"), (size_t)(end - part));
        bool is_id = strcspn(part, "0123456789") < length;
        key = span_key(key, part, is_id ? 0 : length);
        part += length + 1;
    }
    return key;
}

static uint64_t own_route_key(const struct request *request)
{
    return route_key(request, request->method, request->path, strlen(request->path));
}

static struct event_builder *begin_fields(struct deriver *deriver, const struct request *request)
{
    struct event_builder *builder = derive_begin(deriver);
    builder_text(builder, "method", request->method);
    builder_text(builder, "path", request->path);
    builder_text(builder, "id", request->id);
    builder_bool(builder, "stream", request->is_stream);
    return builder;
}

static void tell_start(struct deriver *deriver, const struct event *event, struct request *request)
{
    struct event cause = *event;
    cause.time = request->span.started;
    request->is_told = true;
    begin_fields(deriver, request);
    derive_start(deriver, &cause, &request->span);
}

static void tell_stop(struct deriver *deriver, const struct event *event, struct request *request)
{
    if (request->alias)
        derive_take_alias(deriver, request->alias);
    builder_int(begin_fields(deriver, request), "status", request->status);
    derive_stop(deriver, event, &request->span);
}

static void learn_stream(struct deriver *deriver, const struct event *event, uint64_t route, bool is_hub)
{
    struct knowledge *path = open_spans_find(&deriver->known, route);
    if (path || !(path = open_spans_begin(&deriver->known, route, event)))
        return;
    path->is_hub = is_hub;
    for (struct open_span *span = deriver->open.oldest; span; span = span->newer) {
        struct request *other = (struct request *)span;
        if (!other->is_stream && own_route_key(other) == route) {
            other->is_stream = true;
            tell_start(deriver, event, other);
        }
    }
}

static bool has_name(const char *names, const char *name)
{
    for (size_t length; *names; names += length + (names[length] == ',')) {
        length = strcspn(names, ",");
        if (length == strlen(name) && glob_match_part(name, names, length))
            return true;
    }
    return false;
}

/* Whatever a SignalR client GETs is a connection. Only a browser names that client in a header of its own, but all of
 * them negotiate first. The header Connection is no guide: proxies are often set to ask for an upgrade with every
 * request. */
static bool asks_for_stream(struct deriver *deriver, const struct event *event, const struct bridged *bridged,
                            const struct request *request)
{
    char names[2048];
    bridged_text(deriver, bridged, "Names", names, sizeof names);
    bool is_signalr = has_name(names, "X-SignalR-User-Agent");
    if (text_ends_with(request->path, NEGOTIATE) && strcmp(request->method, "POST") == 0 &&
        (is_signalr || has_name(names, "X-Requested-With"))) {
        size_t hub_size = strlen(request->path) - strlen(NEGOTIATE);
        learn_stream(deriver, event, route_key(request, "GET", request->path, hub_size), true);
    }
    return strcmp(request->method, "GET") == 0 &&
           (is_signalr || has_name(names, "Sec-WebSocket-Key") || has_name(names, "Last-Event-ID"));
}

static void judge_response(struct deriver *deriver, const struct event *event, const struct bridged *bridged,
                           struct request *request)
{
    char type[sizeof "text/event-stream"];
    bridged_text(deriver, bridged, "Type", type, sizeof type);
    if (request->status == STATUS_SWITCHING || text_same(type, "text/event-stream")) {
        request->is_stream = true;
        /* A WebSocket that showed at its start says nothing of other requests for its path. */
        if (!request->asked_for_stream || request->status != STATUS_SWITCHING)
            learn_stream(deriver, event, own_route_key(request), false);
    } else if (request->is_stream && !request->asked_for_stream && request->status == STATUS_OK) {
        struct knowledge *path = open_spans_find(&deriver->known, own_route_key(request));
        request->is_stream = path && path->is_hub;
        if (path && !path->is_hub)
            open_spans_end(&deriver->known, &path->span);
    }
}

void hosted_request_start(struct deriver *deriver, const struct event *event, enum request_host host, uint64_t key,
                          const char *method, const char *path)
{
    struct knowledge *process = knowledge_of_process(deriver, event);
    bool is_taken = process && !process->has_event_source && host >= process->host;
    struct request *request = is_taken ? open_spans_begin(&deriver->open, key, event) : NULL;
    if (!request)
        return;
    process->host = host;
    request->is_hosts = true;
    text_put(request->method, sizeof request->method, method);
    text_put(request->path, sizeof request->path, path);
    request->is_stream = open_spans_find(&deriver->known, own_route_key(request)) != NULL;
    tell_start(deriver, event, request);
}

void hosted_request_stop(struct deriver *deriver, const struct event *event, uint64_t key, int64_t status)
{
    struct request *request = open_spans_find(&deriver->open, key);
    if (!request)
        return;
    request->status = status;
    if (status == STATUS_SWITCHING) {
        request->is_stream = true;
        learn_stream(deriver, event, own_route_key(request), false);
    }
    tell_stop(deriver, event, request);
}

/* Inside IIS, the requests that came before ASP.NET Core first spoke have been told already. */
static bool was_told_by_host(struct deriver *deriver, struct knowledge *process, const struct event *event)
{
    for (struct open_span *span = deriver->open.oldest; process->host && span; span = span->newer) {
        struct request *request = (struct request *)span;
        if (span->pid == event->pid && request->is_hosts) {
            request->is_hosts = false;
            return process->has_event_source = true;
        }
    }
    process->host = HOST_NONE;
    return false;
}

static void handle_start(struct deriver *deriver, const struct event *event)
{
    struct knowledge *process = event->activity ? knowledge_of_process(deriver, event) : NULL;
    bool is_new = process && !was_told_by_host(deriver, process, event);
    struct request *request =
        is_new ? open_spans_begin(&deriver->open, activity_key(event->pid, event->activity), event) : NULL;
    if (!request)
        return;
    process->has_event_source = true;
    derive_read_text(deriver, event, "method", request->method, sizeof request->method);
    derive_read_text(deriver, event, "path", request->path, sizeof request->path);
    request->asked_for_stream = strcmp(request->method, "CONNECT") == 0; /* A WebSocket over HTTP/2, or a tunnel. */
    request->is_stream = request->asked_for_stream || open_spans_find(&deriver->known, own_route_key(request));
    if (!process->has_bridge)
        tell_start(deriver, event, request);
}

static void read_trace_context(struct deriver *deriver, const struct bridged *bridged, struct request *request)
{
    char trace[33], span[17], kept[8];
    bridged_text(deriver, bridged, "Trace", trace, sizeof trace);
    if (!trace[strspn(trace, "0")])
        return;
    bridged_text(deriver, bridged, "Span", span, sizeof span);
    bridged_text(deriver, bridged, "Kept", kept, sizeof kept);
    snprintf(request->id, sizeof request->id, "00-%s-%s-0%d", trace, span, text_same(kept, "True"));
}

static uint64_t property_key(const struct event *event, const struct bridged *bridged, const char *name)
{
    const struct stored_text *text = bridged_property(bridged, name);
    return text && text->size ? span_key(event->pid, text->at, text->size) : 0;
}

static void handle_begin(struct deriver *deriver, const struct event *event, const struct bridged *bridged)
{
    struct request *request = derive_find_activity(deriver, event);
    struct knowledge *process = knowledge_of_process(deriver, event);
    if (!request || request->is_bridged || !process)
        return;
    process->has_bridge = request->is_bridged = true;
    request->alias = property_key(event, bridged, "Key");
    if (request->alias)
        derive_alias(deriver, request->alias, &request->span, event);
    read_trace_context(deriver, bridged, request);
    request->asked_for_stream |= asks_for_stream(deriver, event, bridged, request);
    bool is_news = request->asked_for_stream && !request->is_stream;
    request->is_stream |= request->asked_for_stream;
    if (!request->is_told || is_news)
        tell_start(deriver, event, request);
}

static void handle_end(struct deriver *deriver, const struct event *event, const struct bridged *bridged)
{
    struct request *request = derive_follow_alias(deriver, property_key(event, bridged, "Key"), &deriver->open);
    if (!request && !(request = derive_find_activity(deriver, event)))
        return;
    request->status = bridged_integer(deriver, bridged, "Status");
    if (!request->is_told)
        tell_start(deriver, event, request);
    judge_response(deriver, event, bridged, request);
    tell_stop(deriver, event, request);
}

static void handle_failure(struct deriver *deriver, const struct event *event)
{
    struct request *request = derive_find_activity(deriver, event);
    if (request)
        request->status = STATUS_FAILED;
}

static void stop_waiting_for_bridge(struct deriver *deriver, const struct event *event)
{
    struct knowledge *process = knowledge_of_process(deriver, event);
    if (process)
        process->has_bridge = false;
    for (struct open_span *span = deriver->open.oldest; span; span = span->newer) {
        if (span->pid == event->pid && !((struct request *)span)->is_told)
            tell_start(deriver, event, (struct request *)span);
    }
}

static void handle_stop(struct deriver *deriver, const struct event *event)
{
    struct request *request = derive_find_activity(deriver, event);
    if (!request)
        return;
    if (!request->is_told)
        stop_waiting_for_bridge(deriver, event);
    tell_stop(deriver, event, request);
}

static void handle_subscription(struct deriver *deriver, const struct event *event)
{
    char listener[64];
    derive_read_text(deriver, event, "SourceName", listener, sizeof listener);
    struct knowledge *process = strcmp(listener, LISTENER) == 0 ? knowledge_of_process(deriver, event) : NULL;
    if (process)
        process->has_bridge = true;
}

/* The start and stop of ASP.NET Core's Activity are never asked for, but typed lines and older snapshots hold them. */
static void handle_activity(struct deriver *deriver, const struct event *event, const struct bridged *bridged,
                            bool is_start)
{
    const struct knowledge *process = open_spans_find(&deriver->known, process_key(event));
    uint64_t key = property_key(event, bridged, "Id");
    if (!key || (process && process->has_event_source))
        return;
    struct request *request = is_start ? NULL : open_spans_find(&deriver->open, key);
    if (!request) {
        double duration = is_start ? 0 : (double)bridged_integer(deriver, bridged, "Ticks") * NANOSECONDS_PER_TICK;
        if (!(request = derive_missed_start(deriver, key, event, duration)))
            return;
        bridged_text(deriver, bridged, "Method", request->method, sizeof request->method);
        bridged_text(deriver, bridged, "Path", request->path, sizeof request->path);
        bridged_text(deriver, bridged, "Id", request->id, sizeof request->id);
    }
    request->status = bridged_integer(deriver, bridged, "StatusCode");
    (is_start ? tell_start : tell_stop)(deriver, event, request);
}

static void handle_bridged(struct deriver *deriver, const struct event *event)
{
    struct bridged bridged;
    if (!bridged_read(event, &bridged))
        return;
    if (STORED_TEXT_IS(bridged.name, BEGIN_EVENT))
        handle_begin(deriver, event, &bridged);
    else if (STORED_TEXT_IS(bridged.name, END_EVENT) || STORED_TEXT_IS(bridged.name, FAILURE_EVENT))
        handle_end(deriver, event, &bridged);
    else if (STORED_TEXT_IS(bridged.name, ACTIVITY_EVENT ".Start"))
        handle_activity(deriver, event, &bridged, true);
    else if (STORED_TEXT_IS(bridged.name, ACTIVITY_EVENT ".Stop"))
        handle_activity(deriver, event, &bridged, false);
}

bool requests_record(struct needs *needs, bool tapped, struct error *err)
{
    return needs_add_activity_ids(needs, err) && needs_add_provider(needs, HOSTING_PROVIDER ":0:4", tapped, err) &&
           framework_requests_record(needs, tapped, err);
}

static bool add_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    return requests_record(needs, true, err) && needs_add_provider(needs, BRIDGE_SPEC(FILTERS), true, err);
}

static const struct input inputs[] = {
    {HOSTING_PROVIDER, "RequestStart", INTEREST_TARGETS, handle_start},
    {HOSTING_PROVIDER, "UnhandledException", INTEREST_TARGETS, handle_failure},
    {HOSTING_PROVIDER, "RequestStop", INTEREST_TARGETS, handle_stop},
    {BRIDGE_PROVIDER, "Event", INTEREST_TARGETS, handle_bridged},
    {BRIDGE_PROVIDER, "NewDiagnosticListener", INTEREST_TARGETS, handle_subscription},
    FRAMEWORK_REQUEST_INPUTS,
    {0},
};

const struct builtin request_builtins[] = {
    {
        .kind = SOURCE_SPAN,
        .name = "http.request",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = "HTTP requests",
                 .fields = FIELD_NAMES("method", "path", "id", "stream", "status"),
                 .stop_fields = FIELD_NAMES("status")},
        .inputs = inputs,
        .entry_size = sizeof(struct request),
        .known_size = sizeof(struct knowledge),
        .add_needs = add_needs,
    },
    {0},
};
