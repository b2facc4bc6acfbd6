#include "control/requests.h"
#include "base/array.h"
#include "base/json.h"
#include "control/emit.h"
#include "control/status.h"
#include "control/watch.h"
#include "os/clock.h"
#include <stdlib.h>

static bool request_events(struct control_host *host, struct connection *connection, const json_t *request,
                           struct error *err)
{
    (void)request;
    (void)err;
    connection_reply(connection, json_pack("{so}", "events", router_catalog(host->router)));
    return true;
}

static bool request_settings(struct control_host *host, struct connection *connection, const json_t *request,
                             struct error *err)
{
    (void)request;
    (void)err;
    connection_reply(connection, settings_to_json(host->settings));
    return true;
}

static bool request_mark(struct control_host *host, struct connection *connection, const json_t *request,
                         struct error *err)
{
    (void)err;
    host->mark(host, json_text_of(request, "text"));
    connection_reply(connection, json_object());
    return true;
}

static bool request_stop(struct control_host *host, struct connection *connection, const json_t *request,
                         struct error *err)
{
    (void)request;
    (void)err;
    connection_reply(connection, json_pack("{sI}", "pid", (json_int_t)uv_os_getpid()));
    host->stop(host, "`flightrec stop` was run");
    return true;
}

static void on_snapshot(void *context, const char *folder, const struct string_list *failed_hooks,
                        const struct error *failure)
{
    if (failure)
        connection_refuse(context, failure);
    else
        connection_reply(context, json_pack("{so so}", "folder", json_repaired_string(folder), "failed_hooks",
                                            json_from_list(failed_hooks)));
    connection_release(context);
}

static bool ask_for_snapshot(struct control_host *host, struct connection *connection, enum snapshot_kind kind,
                             struct firing *firing, struct error *err)
{
    firing->time = firing->earliest = clock_now();
    if (!incidents_request(host->incidents, kind, firing, (struct snapshot_waiter){on_snapshot, connection}, err))
        return false;
    connection_retain(connection);
    return true;
}

static bool request_snapshot(struct control_host *host, struct connection *connection, const json_t *request,
                             struct error *err)
{
    const char *reason = json_text_of(request, "reason");
    struct firing firing = {
        .rule = "manual",
        .reason = *reason ? (char *)reason : "asked for with `flightrec snapshot`",
        .options = {.before = host->settings->snapshots.before, .is_local = true},
    };
    const char *collect = json_text_of(request, "collect");
    firing.options.collect = *collect ? 0 : settings_collect(host->settings);
    return (!*collect || collect_parse(collect, &firing.options.collect, err)) &&
           ask_for_snapshot(host, connection, SNAPSHOT_MANUAL, &firing, err);
}

static bool request_fire(struct control_host *host, struct connection *connection, const json_t *request,
                         struct error *err)
{
    const char *rule = json_text_of(request, "rule");
    const struct rule_options *options = script_set_options(host->scripts, rule, err);
    if (!options)
        return false;
    struct firing firing = {.rule = (char *)rule, .reason = "a test with `flightrec fire`", .options = *options};
    firing.options.worst = 0;
    return ask_for_snapshot(host, connection, SNAPSHOT_TEST, &firing, err);
}

static void on_reloaded(void *context, size_t replaced, const struct string_list *failures)
{
    connection_reply(context,
                     json_pack("{sI so}", "replaced", (json_int_t)replaced, "failures", json_from_list(failures)));
    connection_release(context);
}

static bool request_reload(struct control_host *host, struct connection *connection, const json_t *request,
                           struct error *err)
{
    (void)request;
    (void)err;
    script_set_reload(host->scripts, on_reloaded, connection_retain(connection));
    return true;
}

/* The scripts are asked one after another, so that their rules come in order. */
struct inquiry {
    struct control_host *host;
    struct connection *connection;
    json_t *catalog, *rules;
    size_t position;
};

static void explain_next(void *context, json_t *rules)
{
    struct inquiry *inquiry = context;
    json_array_extend(inquiry->rules, rules);
    json_decref(rules);
    struct control_host *host = inquiry->host;
    struct script *script = host->is_closing ? NULL : script_set_next(host->scripts, &inquiry->position);
    if (script) {
        script_explain(script, inquiry->catalog, explain_next, inquiry);
        return;
    }
    struct string_list misses = {0};
    json_t *status = host->is_closing ? NULL : status_describe(host);
    if (status)
        targets_explain_misses(host->session_host.targets, &misses);
    connection_reply(inquiry->connection,
                     json_pack("{so so sO* sO*}", "rules", inquiry->rules, "targets", json_from_list(&misses),
                               "problems", json_object_get(status, "problems"), "notes",
                               json_object_get(status, "notes")));
    json_decref(status);
    connection_release(inquiry->connection);
    string_list_free(&misses);
    json_decref(inquiry->catalog);
    free(inquiry);
}

static bool request_why(struct control_host *host, struct connection *connection, const json_t *request,
                        struct error *err)
{
    (void)request;
    struct inquiry *inquiry = malloc(sizeof *inquiry);
    if (!inquiry)
        return error_no_memory(err);
    *inquiry = (struct inquiry){host, connection_retain(connection), router_catalog(host->router), json_array(), 0};
    explain_next(inquiry, NULL);
    return true;
}

void requests_handle(void *context, struct connection *connection, const json_t *request)
{
    static const struct {
        const char *command;
        bool (*serve)(struct control_host *host, struct connection *connection, const json_t *request,
                      struct error *err);
    } handlers[] = {
        {"status", request_status}, {"events", request_events},     {"mark", request_mark},
        {"emit", request_emit},     {"stop", request_stop},         {"snapshot", request_snapshot},
        {"fire", request_fire},     {"reload", request_reload},     {"why", request_why},
        {"watch", request_watch},   {"settings", request_settings},
    };
    struct control_host *host = context;
    const char *command = json_text_of(request, "command");
    struct error err;
    error_set(&err, CAUSE_USAGE, "the running agent, version " FLIGHTREC_VERSION ", does not know the request \"%s\"",
              command);
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        if (strcmp(command, handlers[i].command) != 0)
            continue;
        if (host->is_closing && handlers[i].serve != request_stop)
            error_set(&err, CAUSE_NO_AGENT, "the agent is ending");
        else if (handlers[i].serve(host, connection, request, &err))
            return;
    }
    connection_refuse(connection, &err);
}
