/* http.request and http.client. */
#include "builtin/deriver.h"

#include <stdlib.h>

/* ASP.NET Core's own EventSource gives no status. Its DiagnosticListener does, through this bridge, and with a key
 * of its own, so the cost of activity ids is spared. A stop is written only if its start was asked for. */
#define BRIDGE_PROVIDER "Microsoft-Diagnostics-DiagnosticSource"
#define REQUEST_EVENT "Microsoft.AspNetCore.Hosting.HttpRequestIn"
#define REQUEST_SPEC(suffix, properties) "Microsoft.AspNetCore/" REQUEST_EVENT suffix ":-" properties
#define REQUEST_PROPERTIES "Request.Method;Request.Path;*Activity.Id"
#define BARE_SPEC REQUEST_SPEC("", "")
#define START_SPEC REQUEST_SPEC(".Start", REQUEST_PROPERTIES)
#define STOP_SPEC REQUEST_SPEC(".Stop", REQUEST_PROPERTIES ";Response.StatusCode;*Activity.Duration.Ticks")
#define BRIDGE_SPEC BRIDGE_PROVIDER ":0x802:4:FilterAndPayloadSpecs=\"" BARE_SPEC "\n" START_SPEC "\n" STOP_SPEC "\""
#define NANOSECONDS_PER_TICK 100
#define MOST_BRIDGED_TEXTS 128 /* Another listener may ask for more properties than these. */

#define CLIENT_PROVIDER "System.Net.Http"
#define PATH_CAPACITY 512

struct request_text {
    char method[16], path[PATH_CAPACITY], id[128];
};

struct request {
    struct open_span span;
    struct request_text text;
};

/* What the bridge wrote; NULL for what it did not. */
struct bridged {
    const struct stored_text *name, *method, *path, *id, *status, *ticks;
};

static struct bridged sort_texts(const struct stored_text *texts, size_t count)
{
    struct bridged got = {0};
    for (const struct stored_text *text = texts; text < texts + count; text++) {
        if (strcmp(text->name, "Key") != 0) {
            if (!got.name && strcmp(text->name, "EventName") == 0)
                got.name = text;
        } else if (text + 1 < texts + count && strcmp(text[1].name, "Value") == 0) {
            const struct stored_text *key = text++;
            if (STORED_TEXT_IS(key, "Method"))
                got.method = text;
            else if (STORED_TEXT_IS(key, "Path"))
                got.path = text;
            else if (STORED_TEXT_IS(key, "Id"))
                got.id = text;
            else if (STORED_TEXT_IS(key, "StatusCode"))
                got.status = text;
            else if (STORED_TEXT_IS(key, "Ticks"))
                got.ticks = text;
        }
    }
    return got;
}

static void put_text(struct deriver *deriver, const struct stored_text *text, char *out, size_t capacity)
{
    struct value value;
    out[0] = '\0';
    if (text && stored_text_read(text, &deriver->scratch, &value))
        value_put_text(&value, out, capacity);
}

static int64_t read_integer(struct deriver *deriver, const struct stored_text *text)
{
    char digits[24];
    put_text(deriver, text, digits, sizeof digits);
    return strtoll(digits, NULL, 10);
}

static void keep_text(struct deriver *deriver, const struct bridged *got, struct request_text *out)
{
    put_text(deriver, got->method, out->method, sizeof out->method);
    put_text(deriver, got->path, out->path, sizeof out->path);
    put_text(deriver, got->id, out->id, sizeof out->id);
}

static struct event_builder *begin_request(struct deriver *deriver, const struct request_text *text)
{
    struct event_builder *builder = derive_begin(deriver);
    builder_text(builder, "method", text->method);
    builder_text(builder, "path", text->path);
    builder_text(builder, "id", text->id);
    return builder;
}

static void start_request(struct deriver *deriver, const struct event *event, uint64_t key, const struct bridged *got)
{
    struct request *request = open_spans_begin(&deriver->open, key, event);
    if (!request)
        return;
    keep_text(deriver, got, &request->text);
    begin_request(deriver, &request->text);
    derive_start(deriver, event, &request->span);
}

static void stop_request(struct deriver *deriver, const struct event *event, uint64_t key, const struct bridged *got)
{
    struct request *request = open_spans_find(&deriver->open, key);
    if (!request) {
        double duration = (double)read_integer(deriver, got->ticks) * NANOSECONDS_PER_TICK;
        request = derive_missed_start(deriver, key, event, duration);
        if (!request)
            return;
        keep_text(deriver, got, &request->text);
    }
    builder_int(begin_request(deriver, &request->text), "status", read_integer(deriver, got->status));
    derive_stop(deriver, event, &request->span);
}

static void handle_bridged(struct deriver *deriver, const struct event *event)
{
    struct stored_text texts[MOST_BRIDGED_TEXTS];
    struct bridged got = sort_texts(texts, event_texts(event, texts, MOST_BRIDGED_TEXTS));
    if (!got.name || !got.id || !got.id->size)
        return;
    uint64_t key = span_key(event->pid, got.id->at, got.id->size);
    if (STORED_TEXT_IS(got.name, REQUEST_EVENT ".Start"))
        start_request(deriver, event, key, &got);
    else if (STORED_TEXT_IS(got.name, REQUEST_EVENT ".Stop"))
        stop_request(deriver, event, key, &got);
}

static bool add_request_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    return needs_add_provider(needs, BRIDGE_SPEC, true, err);
}

struct call {
    struct open_span span;
    char host[256], path[PATH_CAPACITY], error[256];
    int64_t port;
};

static uint64_t call_key(const struct event *event)
{
    return span_key(event->pid, event->activity, sizeof *event->activity);
}

static struct call *find_call(const struct deriver *deriver, const struct event *event)
{
    return event->activity ? open_spans_find(&deriver->open, call_key(event)) : NULL;
}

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
    struct call *call = event->activity ? open_spans_begin(&deriver->open, call_key(event), event) : NULL;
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

static void note_call_failure(struct deriver *deriver, const struct event *event)
{
    struct call *call = find_call(deriver, event);
    if (call)
        derive_read_text(deriver, event, "exceptionMessage", call->error, sizeof call->error);
}

static void stop_call(struct deriver *deriver, const struct event *event)
{
    struct call *call = find_call(deriver, event);
    if (!call)
        return;
    struct event_builder *builder = begin_call(deriver, call);
    derive_copy(deriver, "status", event, "statusCode");
    if (call->error[0])
        builder_text(builder, "error", call->error);
    derive_stop(deriver, event, &call->span);
}

static bool add_call_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    (void)spec;
    return needs_add_provider(needs, CLIENT_PROVIDER ":0:4", true, err) && needs_add_activity_ids(needs, err);
}

static const struct input request_inputs[] = {{BRIDGE_PROVIDER, "Event", INTEREST_TARGETS, handle_bridged}, {0}};
static const struct input call_inputs[] = {
    {CLIENT_PROVIDER, "RequestStart", INTEREST_TARGETS, start_call},
    {CLIENT_PROVIDER, "RequestFailed", INTEREST_TARGETS, note_call_failure},
    {CLIENT_PROVIDER, "RequestStop", INTEREST_TARGETS, stop_call},
    {0},
};

const struct builtin http_builtins[] = {
    {
        .kind = SOURCE_SPAN,
        .name = "http.request",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = "HTTP requests",
                 .fields = FIELD_NAMES("method", "path", "id", "status"),
                 .stop_fields = FIELD_NAMES("status")},
        .inputs = request_inputs,
        .entry_size = sizeof(struct request),
        .add_needs = add_request_needs,
    },
    {
        .kind = SOURCE_SPAN,
        .name = "http.client",
        .info = {.is_per_process = true,
                 .sessions = SESSION_BIT(SESSION_USER),
                 .noun = "outgoing HTTP calls",
                 .fields = FIELD_NAMES("host", "port", "path", "status", "error"),
                 .stop_fields = FIELD_NAMES("status", "error")},
        .inputs = call_inputs,
        .entry_size = sizeof(struct call),
        .add_needs = add_call_needs,
    },
    {0},
};
