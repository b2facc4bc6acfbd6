#include "builtin/framework.h"

#include "base/text.h"
#include "builtin/activity.h"
#include "os/platform.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define URL_CAPACITY (PATH_CAPACITY + 300)
#define SQL_SUCCEEDED 1

struct address {
    char text[URL_CAPACITY], host[256];
    int64_t port;
    const char *path; /* Without the query. */
};

/* A whole URL, or one that begins at its path. */
static void read_address(struct deriver *deriver, const struct event *event, const char *field, struct address *out)
{
    derive_read_text(deriver, event, field, out->text, sizeof out->text);
    out->text[strcspn(out->text, "?#")] = '\0';
    const char *scheme_end = out->text[0] == '/' ? NULL : strstr(out->text, "://");
    const char *host = scheme_end ? scheme_end + strlen("://") : out->text, *end = host + strcspn(host, "/");
    out->path = *end ? end : "/";
    for (const char *at = host; at < end; at++)
        host = *at == '@' ? at + 1 : host;
    snprintf(out->host, sizeof out->host, "%.*s", (int)(end - host), host);
    char *colon = strrchr(out->host, ':');
    bool has_port = colon && !strchr(colon, ']');
    out->port = has_port ? strtol(colon + 1, NULL, 10) : text_starts_with(out->text, "https:") ? 443 : 80;
    if (has_port)
        *colon = '\0';
}

static int64_t integer_of(const struct event *event, const char *name, int64_t fallback)
{
    int64_t number;
    return event_integer(event, name, &number) ? number : fallback;
}

/* The provider has shorter events under the same ids, which hold the context alone. */
static uint64_t iis_key(const struct event *event)
{
    return event->payload_size > sizeof(struct guid) ? span_key(event->pid, event->payload, sizeof(struct guid)) : 0;
}

void iis_start(struct deriver *deriver, const struct event *event)
{
    struct address address;
    char method[16];
    read_address(deriver, event, "RequestURL", &address);
    derive_read_text(deriver, event, "RequestVerb", method, sizeof method);
    if (iis_key(event) && address.text[0])
        hosted_request_start(deriver, event, HOST_IIS, iis_key(event), method, address.path);
}

void iis_stop(struct deriver *deriver, const struct event *event)
{
    if (iis_key(event))
        hosted_request_stop(deriver, event, iis_key(event),
                            (int64_t)derive_read_number(deriver, event, "HttpStatus", 0));
}

/* While activity ids flow, .NET 4.6 gives a request's start an id of its own. The stop has the one that is told here.
 */
void aspnet_enter(struct deriver *deriver, const struct event *event)
{
    if (event->related)
        derive_alias(deriver, thread_key(event), &(struct open_span){.key = activity_key(event->pid, event->related)},
                     event);
}

void aspnet_start(struct deriver *deriver, const struct event *event)
{
    struct address address;
    char method[16];
    read_address(deriver, event, "FullUrl", &address);
    derive_read_text(deriver, event, "HttpVerb", method, sizeof method);
    uint64_t key = derive_take_alias(deriver, thread_key(event));
    if (key || event->activity)
        hosted_request_start(deriver, event, HOST_ASPNET, key ? key : activity_key(event->pid, event->activity), method,
                             address.path);
}

void aspnet_stop(struct deriver *deriver, const struct event *event)
{
    if (event->activity)
        hosted_request_stop(deriver, event, activity_key(event->pid, event->activity), 0);
}

static uint64_t object_key(const struct event *event, const char *field)
{
    int64_t id = integer_of(event, field, 0);
    return span_key(span_key(event->pid, event->schema->provider, strlen(event->schema->provider)), &id, sizeof id);
}

/* A call that fails to begin has no stop. */
void web_request_start(struct deriver *deriver, const struct event *event)
{
    struct address address;
    read_address(deriver, event, "uri", &address);
    if (integer_of(event, "success", true))
        plain_call_start(deriver, event, object_key(event, "id"), address.host, address.port, address.path);
}

void web_request_stop(struct deriver *deriver, const struct event *event)
{
    bool has_failed = !integer_of(event, "success", true) && integer_of(event, "statusCode", 0) <= 0;
    plain_call_stop(deriver, event, object_key(event, "id"), has_failed ? "no response" : "");
}

/* System.Data gives the text of stored procedures only. */
void sql_command_start(struct deriver *deriver, const struct event *event)
{
    char text[1024], database[128];
    derive_read_text(deriver, event, "commandText", text, sizeof text);
    derive_read_text(deriver, event, "database", database, sizeof database);
    if (!text[0])
        snprintf(text, sizeof text, "(a command in %s)", database);
    plain_query_start(deriver, event, object_key(event, "objectId"), text);
}

void sql_command_stop(struct deriver *deriver, const struct event *event)
{
    char error[48] = "";
    int64_t number = integer_of(event, "sqlExceptionNumber", 0);
    if (!(integer_of(event, "compositeState", integer_of(event, "compositestate", SQL_SUCCEEDED)) & SQL_SUCCEEDED))
        snprintf(error, sizeof error, number ? "SQL error %" PRId64 : "failed", number);
    plain_query_stop(deriver, event, object_key(event, "objectId"), error);
}

static bool record_on_windows(struct needs *needs, const char *specs, bool tapped, struct error *err)
{
    return this_platform != PLATFORM_WINDOWS || needs_add_provider(needs, specs, tapped, err);
}

/* At level 1 IIS writes a request's start and stop, its handler and its filters, and not the rest of its pipeline. */
bool framework_requests_record(struct needs *needs, bool tapped, struct error *err)
{
    return record_on_windows(needs, IIS_PROVIDER ":0:1," ASPNET_PROVIDER ":0:4", tapped, err);
}

bool framework_calls_record(struct needs *needs, bool tapped, struct error *err)
{
    return record_on_windows(needs, FRAMEWORK_PROVIDER ":0x4:4", tapped, err);
}

bool framework_queries_record(struct needs *needs, bool tapped, struct error *err)
{
    return record_on_windows(needs, ADO_PROVIDER ":0x1:4," SQL_CLIENT_PROVIDER ":0x1:4", tapped, err);
}
