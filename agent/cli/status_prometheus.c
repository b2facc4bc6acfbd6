#include "cli/status_prometheus.h"
#include "base/json.h"
#include <stdio.h>
#include <string.h>

static void print_family(const char *name, const char *help)
{
    printf("# HELP flightrec_%s %s\n# TYPE flightrec_%s %s\n", name, help, name,
           strstr(name, "_total") ? "counter" : "gauge");
}

static void print_label(const char *separator, const char *name, const char *value)
{
    printf("%s%s=\"", separator, name);
    for (; *value; value++) {
        if (*value == '"' || *value == '\\' || *value == '\n')
            printf("\\%c", *value == '\n' ? 'n' : *value);
        else
            putchar((unsigned char)*value < ' ' ? '?' : *value);
    }
    putchar('"');
}

/* `labels` holds names and values in turn, and ends with NULL. */
static void print_sample(const char *name, const char *const *labels, const json_t *value)
{
    printf("flightrec_%s", name);
    for (size_t i = 0; labels && labels[i]; i += 2)
        print_label(i ? "," : "{", labels[i], labels[i + 1]);
    double number = json_is_array(value)  ? (double)json_array_size(value)
                    : json_is_true(value) ? 1
                                          : json_number_value(value);
    printf("%s %.15g\n", labels ? "}" : "", number);
}

static void print_single(const char *name, const char *help, const json_t *object, const char *key)
{
    print_family(name, help);
    print_sample(name, NULL, json_object_get(object, key));
}

static void print_for_sessions(const char *name, const char *help, json_t *sessions, const char *key)
{
    const char *kind, *place;
    json_t *session, *count;
    print_family(name, help);
    json_object_foreach (sessions, kind, session) {
        json_t *value = json_object_get(session, key);
        if (value && !json_is_object(value))
            print_sample(name, (const char *[]){"session", kind, NULL}, value);
        else if (json_object_get(value, "name"))
            print_sample(name, (const char *[]){"session", kind, "provider", json_text_of(value, "name"), NULL},
                         json_object_get(value, "percent"));
        else
            json_object_foreach (value, place, count)
                print_sample(name, (const char *[]){"session", kind, "where", place, NULL}, count);
    }
}

static void print_for_rules(const char *name, const char *help, const json_t *rules, const char *key)
{
    size_t index;
    const json_t *rule;
    print_family(name, help);
    json_array_foreach (rules, index, rule)
        print_sample(name, (const char *[]){"rule", json_text_of(rule, "name"), NULL}, json_object_get(rule, key));
}

void status_print_prometheus(const json_t *status)
{
    json_t *sessions = json_object_get(status, "sessions");
    const json_t *rules = json_object_get(status, "rules"), *agent = json_object_get(status, "agent");
    const json_t *snapshots = json_object_get(status, "snapshots");
    print_family("up", "1 when an agent answers.");
    print_sample("up", NULL, json_boolean(status));
    print_single("healthy", "1 when the agent has no problem.", status, "healthy");
    if (!status)
        return;
    print_single("problems", "How many problems `flightrec status` lists.", status, "problems");
    print_single("attached_processes", "Processes that are attached.", status, "processes");
    print_for_sessions("history_seconds", "How far back the session's ring reaches.", sessions, "history_seconds");
    print_for_sessions("ring_events", "Events in the session's ring.", sessions, "events");
    print_for_sessions("ring_wrapped", "1 once the ring has wrapped.", sessions, "wrapped");
    print_for_sessions("lost_events_total", "Events lost, by where that happened.", sessions, "lost_by");
    print_for_sessions("noisiest_provider_percent", "The noisiest provider's share of the session's bytes.", sessions,
                       "noisiest");
    print_for_rules("rule_seen_total", "Events that reached the rule.", rules, "seen");
    print_for_rules("rule_fired_total", "Firings that led to a snapshot.", rules, "fired");
    print_for_rules("rule_suppressed_total", "Firings held back by cooldown or max.", rules, "suppressed");
    print_for_rules("rule_dropped_total", "Events that the rule's script was too slow for.", rules, "dropped");
    print_single("snapshots_saved_total", "Snapshots saved.", snapshots, "saved");
    print_single("snapshots_failed_total", "Snapshots that could not be saved.", snapshots, "failed");
    print_single("cpu_seconds_total", "CPU time of the agent and its workers.", agent, "cpu_seconds");
    print_single("memory_bytes", "Resident memory of the agent and its workers.", agent, "memory_bytes");
    print_single("uptime_seconds", "How long the agent has been recording.", agent, "uptime_seconds");
}
