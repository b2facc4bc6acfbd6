#include "control/status.h"
#include "base/array.h"
#include "base/json.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include <stdlib.h>

/* An application's start is its noisiest time, and would give a false forecast. */
#define EARLIEST_FORECAST (15 * SECOND)

struct expectation {
    int64_t before;
    const char *asker;
};

static double in_seconds(int64_t duration)
{
    return (double)duration / SECOND;
}

static struct expectation longest_before(const struct control_host *host, const json_t *rules)
{
    struct expectation longest = {host->settings->snapshots.before, "snapshots.before"};
    size_t index;
    const json_t *rule;
    json_array_foreach (rules, index, rule) {
        const struct rule_options *options = script_set_options(host->scripts, json_text_of(rule, "name"), NULL);
        if (options && options->before > longest.before)
            longest = (struct expectation){options->before, json_text_of(rule, "name")};
    }
    return longest;
}

/* The history that the ring holds when it is full; before its first wrap, a forecast from the rate so far. */
static int64_t capacity_of(const struct control_host *host, enum session_kind kind, const struct coverage *coverage,
                           const struct traffic *traffic)
{
    int64_t now = clock_now(), uptime = now - host->started;
    if (coverage->wrapped)
        return now - coverage->first;
    uint64_t size = kind == SESSION_KERNEL ? host->settings->kernel.size : host->settings->user.size;
    if (uptime < EARLIEST_FORECAST || !traffic->bytes)
        return TIME_NEVER;
    return (int64_t)LESSER((double)uptime * (double)size / (double)traffic->bytes, 1e18);
}

static json_t *describe_session(struct control_host *host, enum session_kind kind, struct expectation expected,
                                struct session_status *status)
{
    const struct coverage *coverage = &status->coverage[kind];
    const char *name = session_kind_name(kind);
    struct traffic traffic = status->traffic[kind];
    if (!traffic.bytes)
        router_traffic(host->router, kind, &traffic);
    double share = traffic.bytes ? 100.0 * (double)traffic.noisiest_bytes / (double)traffic.bytes : 0;
    int64_t capacity = capacity_of(host, kind, coverage, &traffic);
    if (capacity < expected.before)
        string_list_addf(&status->problems,
                         "The %s ring %s %s of history, but %s expects %s before a firing. Raise %s.size, or record "
                         "less of %s, the noisiest (%.0f%%).",
                         name, coverage->wrapped ? "holds only" : "will hold only about", duration_text(capacity).text,
                         expected.asker, duration_text(expected.before).text, name,
                         traffic.noisiest[0] ? traffic.noisiest : "its providers", share);
    json_t *session = coverage_to_json(coverage);
    json_object_set_new(session, "history_seconds", json_real(in_seconds(GREATER(clock_now() - coverage->first, 0))));
    if (traffic.noisiest[0])
        json_object_set_new(session, "noisiest",
                            json_pack("{ss sf}", "name", traffic.noisiest, "percent", (double)(int)(share * 10) / 10));
    return session;
}

static json_t *describe_sessions(struct control_host *host, const json_t *rules, struct session_status *status)
{
    json_t *sessions = json_object();
    struct expectation expected = longest_before(host, rules);
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++)
        if (status->coverage[kind].present)
            json_object_set_new(sessions, session_kind_name(kind), describe_session(host, kind, expected, status));
    return sessions;
}

static void add_usage(struct process_usage *total, uint32_t pid)
{
    struct process_usage child;
    if (pid && process_measure(pid, &child)) {
        total->cpu += child.cpu;
        total->memory += child.memory;
    }
}

static json_t *describe_agent(const struct control_host *host)
{
    struct process_usage total = {0};
    process_measure((uint32_t)uv_os_getpid(), &total);
    size_t position = 0;
    for (const struct script *script; (script = script_set_next(host->scripts, &position));)
        add_usage(&total, script_worker_pid(script));
    add_usage(&total, incidents_network_pid(host->incidents));
    int64_t uptime = GREATER(clock_now() - host->started, 1);
    return json_pack("{sI ss so ss sf sf sf sI sI}", "pid", (json_int_t)uv_os_getpid(), "version", FLIGHTREC_VERSION,
                     "dir", json_repaired_string(host->settings->agent.dir), "started",
                     timestamp_text(host->started).text, "uptime_seconds", in_seconds(uptime), "cpu_seconds",
                     in_seconds(total.cpu), "cpu_percent",
                     (double)(int64_t)(1e5 * (double)total.cpu / (double)uptime) / 1e3, "memory_bytes",
                     (json_int_t)total.memory, "descriptors", (json_int_t)total.handles);
}

static json_t *describe_causes(const struct control_host *host)
{
    json_t *recorded = json_array();
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++)
        if (host->session_host.plan.needs->causes & RECORD_BIT(kind))
            json_array_append_new(recorded, json_string(record_words[kind]));
    return json_pack("{so so}", "recorded", recorded, "pauses", budget_pauses(host->budget));
}

json_t *status_describe(struct control_host *host)
{
    struct session_status status;
    session_set_status(&host->sessions, &status);
    if (host->shortfall)
        string_list_add(&status.problems, host->shortfall);
    loss_reports_put_tap(host->losses, status.coverage);
    json_t *rules =
        script_set_status(host->scripts, host->sessions.kernel_is_out_of_reach, &status.problems, &status.notes);
    json_t *sessions = describe_sessions(host, rules, &status);
    json_t *snapshots = incidents_status(host->incidents, &status.problems, &status.notes);
    json_t *deliveries = incidents_deliveries(host->incidents, &status.problems);
    const struct fleet *fleet = incidents_fleet(host->incidents);
    json_t *group = fleet ? fleet_status(fleet, &status.problems, &status.notes) : json_null();
    loss_reports_status(host->losses, &status.problems, &status.notes);
    budget_status(host->budget, &status.notes);
    leases_status(host->leases, &status.notes);
    sources_report(host->sources, &status.problems, &status.notes);
    targets_explain_misses(host->session_host.targets, &status.notes);
    json_t *document = json_pack("{sb so so so so sO so so so so sO}", "healthy", !status.problems.count, "problems",
                                 json_from_list(&status.problems), "notes", json_from_list(&status.notes), "sessions",
                                 sessions, "overlap", coverage_overlap_to_json(status.coverage, clock_now()),
                                 "processes", status.processes, "rules", rules, "causes", describe_causes(host),
                                 "snapshots", snapshots, "agent", describe_agent(host), "details", status.details);
    json_object_set_new(document, "deliveries", deliveries);
    json_object_set_new(document, "fleet", group);
    session_status_free(&status);
    return document;
}

struct status_request {
    struct control_host *host;
    struct connection *connection;
};

static void reply(void *context)
{
    struct status_request *request = context;
    if (request->host->is_closing)
        connection_refuse(request->connection, &(struct error){CAUSE_NO_AGENT, "the agent is ending"});
    else
        connection_reply(request->connection, status_describe(request->host));
    connection_release(request->connection);
    free(request);
}

bool request_status(struct control_host *host, struct connection *connection, const json_t *request, struct error *err)
{
    (void)request;
    struct status_request *waiting = malloc(sizeof *waiting);
    if (!waiting)
        return error_no_memory(err);
    *waiting = (struct status_request){host, connection_retain(connection)};
    incidents_check_disk(host->incidents, reply, waiting);
    return true;
}

static void report_health(void *context)
{
    struct control_host *host = context;
    json_t *status = host->is_closing ? NULL : status_describe(host);
    if (status)
        fleet_report_health(incidents_fleet(host->incidents), json_is_true(json_object_get(status, "healthy")));
    json_decref(status);
}

void status_tell_fleet(void *host)
{
    if (!((struct control_host *)host)->is_closing)
        incidents_check_disk(((struct control_host *)host)->incidents, report_health, host);
}
