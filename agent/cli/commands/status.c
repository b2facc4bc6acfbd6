#include "cli/asking.h"
#include "cli/status_prometheus.h"
#include "control/client.h"
#include "os/container.h"

static struct unit_text count_at(const json_t *object, const char *key)
{
    return count_text((uint64_t)json_count_of(object, key));
}

static struct unit_text seconds_at(const json_t *object, const char *key)
{
    return duration_text((int64_t)(json_number_value(json_object_get(object, key)) * 1e9));
}

static void print_sessions(const json_t *status)
{
    const char *name;
    json_t *session;
    output_line("%s", "");
    output_line("%-8s %-18s %12s %10s  %s", "Session", "History", "Events", "Lost", "Noisiest");
    json_object_foreach (json_object_get(status, "sessions"), name, session) {
        const json_t *noisiest = json_object_get(session, "noisiest");
        struct buffer history = {0}, source = {0};
        buffer_printf(&history, "%s%s", seconds_at(session, "history_seconds").text,
                      json_is_true(json_object_get(session, "wrapped")) ? " (wrapped)" : "");
        if (noisiest)
            buffer_printf(&source, "  %s (%.0f%%)", json_text_of(noisiest, "name"),
                          json_number_value(json_object_get(noisiest, "percent")));
        output_line("%-8s %-18s %12s %10s%s", name, buffer_text(&history), count_at(session, "events").text,
                    count_at(session, "lost").text, buffer_text(&source));
        buffer_free(&history);
        buffer_free(&source);
    }
}

static void print_rules(const json_t *rules)
{
    size_t index;
    const json_t *rule;
    output_line("%s", "");
    if (json_array_size(rules))
        output_line("%-27s %12s %10s %11s %10s", "Rule", "Seen", "Fired", "Suppressed", "Dropped");
    else
        output_line("No rules are loaded; `flightrec snapshot` saves by hand.");
    json_array_foreach (rules, index, rule)
        output_line("%-27s %12s %10s %11s %10s", json_text_of(rule, "name"), count_at(rule, "seen").text,
                    count_at(rule, "fired").text, count_at(rule, "suppressed").text, count_at(rule, "dropped").text);
}

static void print_network(const json_t *status)
{
    const json_t *queue, *fleet = json_object_get(status, "fleet");
    size_t index;
    json_array_foreach (json_object_get(status, "deliveries"), index, queue)
        output_line("Delivery:  %s has %s delivered, %s waiting, %s given up", json_text_of(queue, "hook"),
                    count_at(queue, "delivered").text, count_at(queue, "waiting").text,
                    count_at(queue, "given_up").text);
    if (json_is_object(fleet))
        output_line("Fleet:     %s in %s, %s; %s incident(s) sent, %s joined", json_text_of(fleet, "name"),
                    json_text_of(fleet, "group"),
                    json_is_true(json_object_get(fleet, "connected")) ? "connected" : "not connected",
                    count_at(fleet, "sent").text, count_at(fleet, "joined").text);
}

static void print_facts(const json_t *status)
{
    const json_t *process, *cause, *agent = json_object_get(status, "agent"),
                                   *snapshots = json_object_get(status, "snapshots");
    const char *latest = json_text_of(snapshots, "latest");
    struct buffer attached = {0}, causes = {0};
    size_t index;
    json_array_foreach (json_object_get(status, "processes"), index, process) {
        struct container container = container_from_json(json_object_get(process, "container"));
        buffer_printf(&attached, "%s%s (%lld)%s%s", index ? ", " : "", json_text_of(process, "name"),
                      json_count_of(process, "pid"), container_is_known(&container) ? " in " : "",
                      container_text(&container).text);
    }
    json_array_foreach (json_object_get(json_object_get(status, "causes"), "recorded"), index, cause)
        buffer_printf(&causes, "%s%s", index ? ", " : "", json_string_value(cause));
    output_line("%s", "");
    output_line("Attached:  %s", attached.size ? buffer_text(&attached) : "no process");
    output_line("Causes:    %s", causes.size ? buffer_text(&causes) : "none");
    output_line("Snapshots: %s saved, %s pending%s%s", count_at(snapshots, "saved").text,
                count_at(snapshots, "pending").text, *latest ? "; the latest is " : "", latest);
    print_network(status);
    output_line("Own cost:  %.2f%% of a core and %s, workers included",
                json_number_value(json_object_get(agent, "cpu_percent")),
                size_text((uint64_t)json_count_of(agent, "memory_bytes")).text);
    buffer_free(&attached);
    buffer_free(&causes);
}

static void print_sentences(const char *title, const json_t *sentences)
{
    size_t index;
    const json_t *sentence;
    if (json_array_size(sentences)) {
        output_line("%s", "");
        output_line("%s", title);
    }
    json_array_foreach (sentences, index, sentence)
        output_line("  - %s", json_string_value(sentence));
}

static int present(const struct invocation *invocation, json_t *status)
{
    const json_t *agent = json_object_get(status, "agent");
    bool is_healthy = json_is_true(json_object_get(status, "healthy"));
    if (invocation->json) {
        output_json(status);
    } else if (invocation_option(invocation, "prometheus")) {
        status_print_prometheus(status);
    } else {
        output_line("%s: recording for %s in %s (pid %lld)", is_healthy ? "Healthy" : "Degraded",
                    seconds_at(agent, "uptime_seconds").text, json_text_of(agent, "dir"), json_count_of(agent, "pid"));
        print_sentences("Problems", json_object_get(status, "problems"));
        print_sessions(status);
        print_rules(json_object_get(status, "rules"));
        print_facts(status);
        print_sentences("Notes", json_object_get(status, "notes"));
    }
    return is_healthy ? EXIT_DONE : EXIT_FAILED;
}

static int run(struct invocation *invocation)
{
    struct error err = {0};
    json_t *status = control_ask(invocation->settings.agent.dir, json_pack("{ss}", "command", "status"), &err);
    /* An empty file would leave a monitor with nothing to alert on. */
    if (!status && !invocation->json && invocation_option(invocation, "prometheus"))
        status_print_prometheus(NULL);
    int result = status ? present(invocation, status) : output_failure(&err);
    json_decref(status);
    return result;
}

const struct subcommand status_command = {
    .name = "status",
    .section = HELP_CONTROL,
    .summary = "Show the agent's health, history, loss, rules and own cost",
    .details = "The exit status is 0 when it is healthy, 1 when it is degraded and 3 when none is running.",
    .example = "flightrec status --json",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = (const struct option_spec[]){{"prometheus", 0, NULL, "Print metrics in Prometheus' text format"}, {0}},
    .run = run,
};
