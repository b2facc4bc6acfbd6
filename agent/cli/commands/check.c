#include "base/array.h"
#include "builtin/causes.h"
#include "cli/output.h"
#include "cli/subcommand.h"
#include "config/cautions.h"
#include "os/clock.h"
#include "script/description.h"
#include "script/offline_scripts.h"
#include "session/inspector.h"
#include "session/session_set.h"
#include <inttypes.h>

static bool gather_needs(const struct offline_scripts *scripts, struct needs *needs, struct error *err)
{
    for (size_t i = 0; i < scripts->count; i++)
        if (!declaration_add_needs(script_declaration(scripts->items[i]), needs, err))
            return false;
    return settings_add_needs(scripts->host.settings, needs, err) && causes_add_needs(needs, err);
}

static bool add_cautions(const struct settings *settings, struct string_list *cautions, struct error *err)
{
    if (settings->agent.until <= clock_wall() &&
        !string_list_add(cautions, "agent.until has passed, so the agent would end at once. Change or remove it."))
        return error_no_memory(err);
    return settings_list_cautions(settings, cautions, err);
}

static bool estimate(const struct invocation *invocation, const struct needs *needs, struct session_cost *cost,
                     struct error *err)
{
    struct session_plan plan = session_plan_make(&invocation->settings, needs, invocation_has_targets(invocation));
    for (const struct inspector *const *each = platform_inspectors; *each; each++)
        if ((*each)->estimate && !(*each)->estimate(&plan, cost, err))
            return false;
    return true;
}

static bool check_extras(const struct invocation *invocation, const struct offline_scripts *scripts, struct error *err)
{
    struct needs most = {0};
    struct session_plan plan = session_plan_make(&invocation->settings, &most, invocation_has_targets(invocation));
    bool ok = true;
    for (size_t i = 0; ok && i < scripts->count; i++)
        ok = declaration_add_extras(script_declaration(scripts->items[i]), &most, err);
    ok = ok && gather_needs(scripts, &most, err) && session_plan_check(&plan, err);
    needs_free(&most);
    return ok;
}

static json_t *describe_providers(const struct needs *needs)
{
    json_t *providers = json_array();
    for (const struct provider_need *each = needs->providers; each < needs->providers + needs->provider_count; each++)
        json_array_append_new(providers,
                              json_pack("{so so si so* sb}", "name", json_repaired_string(each->name), "keywords",
                                        json_sprintf("0x%" PRIx64, each->keywords), "level", each->level, "arguments",
                                        each->arguments ? json_repaired_string(each->arguments) : NULL, "read_by_rules",
                                        each->tapped));
    return providers;
}

static json_t *describe_causes(const struct settings *settings, const struct needs *needs)
{
    json_t *recorded = json_array();
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++)
        if (needs->causes & RECORD_BIT(kind))
            json_array_append_new(recorded, json_pack("{ss ss ss}", "name", record_words[kind], "what",
                                                      cause_summaries[kind].what, "cost", cause_summaries[kind].cost));
    return json_pack("{so si sf}", "recorded", recorded, "sample_rate", (int)needs->sample_rate, "budget_percent",
                     settings->causes.budget);
}

static json_t *describe_reads(const struct needs *needs, const json_t *rules)
{
    json_t *metrics = json_array(), *attachments = json_array(), *rule;
    size_t index;
    for (size_t i = 0; i < needs->metric_count; i++)
        json_array_append_new(metrics, json_pack("{so ss}", "name", json_repaired_string(needs->metrics[i].name),
                                                 "every", duration_text(needs->metrics[i].every).text));
    json_array_foreach (rules, index, rule)
        json_array_extend(attachments, json_object_get(rule, "attach"));
    return json_pack("{so so so so}", "metrics", metrics, "tails", json_from_list(&needs->tails), "event_logs",
                     json_from_list(&needs->event_logs), "attachments", attachments);
}

static json_t *describe_cost(const struct offline_scripts *scripts, const struct session_cost *cost)
{
    const struct settings *settings = scripts->host.settings;
    uint64_t script_memory = scripts->count * script_worst_memory(settings);
    return json_pack("{si sI sI sI sI sI sI sI}", "sessions", (int)cost->sessions, "system_memory",
                     (json_int_t)cost->system_memory, "paged_memory", (json_int_t)cost->paged_memory, "process_memory",
                     (json_int_t)cost->process_memory, "agent_memory", (json_int_t)cost->agent_memory, "script_memory",
                     (json_int_t)script_memory, "ring_disk", (json_int_t)cost->disk, "snapshot_disk",
                     (json_int_t)settings->snapshots.max_total);
}

static json_t *describe(const struct offline_scripts *scripts, const struct needs *needs,
                        const struct session_cost *cost)
{
    json_t *described = json_array(), *rules = json_array();
    for (size_t i = 0; i < scripts->count; i++) {
        json_t *script = description_of_script(script_declaration(scripts->items[i]));
        json_array_extend(rules, json_object_get(script, "rules"));
        json_array_append_new(described, script);
    }
    json_t *reads = describe_reads(needs, rules);
    bool has_kernel = scripts->host.settings->kernel.enabled != CHOICE_NO;
    return json_pack("{so so so s{so so sb so} so so so}", "scripts", described, "rules", rules, "causes",
                     describe_causes(scripts->host.settings, needs), "records", "providers", describe_providers(needs),
                     "kernel_events", has_kernel ? json_from_list(&needs->kernel_events) : json_array(), "user_stacks",
                     needs->user_stacks, "notes", json_from_list(&cost->notes), "reads", reads, "cautions",
                     json_from_list(&needs->cautions), "worst_case", describe_cost(scripts, cost));
}

static void print_each(const char *prefix, const json_t *texts)
{
    size_t index;
    const json_t *text;
    json_array_foreach (texts, index, text)
        output_line("%s%s", prefix, json_is_string(text) ? json_string_value(text) : "");
}

static void print_heading(const char *heading)
{
    output_line("%s", "");
    output_line("%s", heading);
}

static void print_rule(const json_t *rule)
{
    output_line("  Rule %s (line %lld)", json_text_of(rule, "name"), json_count_of(rule, "line"));
    output_line("    %s", json_text_of(rule, "english"));
    if (json_is_true(json_object_get(rule, "saves"))) {
        output_line("    %s", json_text_of(rule, "limits"));
        print_each("    Collects ", json_object_get(rule, "collect"));
    }
    print_each("    Attaches ", json_object_get(rule, "attach"));
    print_each("    Then runs the hook ", json_object_get(rule, "hooks"));
    if (json_is_false(json_object_get(rule, "active")))
        output_line("    Inactive here: this platform cannot record one of its sources.");
}

static void print_script(const json_t *script)
{
    size_t index;
    const json_t *each;
    output_line("Script %s", json_text_of(script, "script"));
    json_array_foreach (json_object_get(script, "params"), index, each)
        output_line("  Param %s = %s%s", json_text_of(each, "name"), json_text_of(each, "value"),
                    json_is_true(json_object_get(each, "set")) ? "" : " (default)");
    json_array_foreach (json_object_get(script, "rules"), index, each)
        print_rule(each);
    print_each("  Prints: ", json_object_get(script, "notes"));
    print_each("  Advice: ", json_object_get(script, "advice"));
}

static void print_causes(const json_t *causes)
{
    size_t index;
    const json_t *cause, *recorded = json_object_get(causes, "recorded");
    if (json_array_size(recorded) == 0)
        return;
    print_heading("Causes, and their likely cost");
    json_array_foreach (recorded, index, cause) {
        output_line("  %-12s %s", json_text_of(cause, "name"), json_text_of(cause, "what"));
        output_line("  %-12s   %s", "", json_text_of(cause, "cost"));
    }
    output_line("  Past %g%% of the CPU that a target may use (causes.budget), the costliest pauses for a time.",
                json_number_value(json_object_get(causes, "budget_percent")));
}

/* They may hold line ends, which are sent too. */
static void print_arguments(const char *arguments)
{
    for (const char *label = "arguments"; *arguments; label = "") {
        size_t size = strcspn(arguments, "\n");
        output_line("    %-9s %.*s", label, (int)size, arguments);
        arguments += size + (arguments[size] == '\n');
    }
}

static void print_records(const json_t *records)
{
    size_t index;
    const json_t *provider;
    print_heading("Records");
    print_each("  Kernel events: ", json_object_get(records, "kernel_events"));
    json_array_foreach (json_object_get(records, "providers"), index, provider) {
        output_line("  The provider %s, keywords %s, level %lld", json_text_of(provider, "name"),
                    json_text_of(provider, "keywords"), json_count_of(provider, "level"));
        print_arguments(json_text_of(provider, "arguments"));
    }
    print_each("  ", json_object_get(records, "notes"));
}

static void print_reads(const json_t *reads)
{
    const char *kind;
    json_t *list;
    size_t count = 0, index;
    json_object_foreach ((json_t *)reads, kind, list)
        count += json_array_size(list);
    if (count == 0)
        return;
    const json_t *metric;
    print_heading("Reads");
    json_array_foreach (json_object_get(reads, "metrics"), index, metric)
        output_line("  The metric %s, every %s", json_text_of(metric, "name"), json_text_of(metric, "every"));
    print_each("  New lines of ", json_object_get(reads, "tails"));
    print_each("  The event log ", json_object_get(reads, "event_logs"));
    print_each("  Into snapshots: ", json_object_get(reads, "attachments"));
}

static void print_cost(const json_t *cost)
{
    static const struct {
        const char *key, *label;
    } sizes[] = {
        {"system_memory", "Kernel memory"},      {"paged_memory", "Paged kernel memory"},
        {"process_memory", "Each .NET process"}, {"agent_memory", "The agent's buffers"},
        {"script_memory", "Scripts and queues"}, {"ring_disk", "Disk for rings"},
        {"snapshot_disk", "Disk for snapshots"},
    };
    print_heading("Worst case");
    output_line("  %-20s %lld", "Trace sessions", json_count_of(cost, "sessions"));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (json_count_of(cost, sizes[i].key))
            output_line("  %-20s %s", sizes[i].label, size_text((uint64_t)json_count_of(cost, sizes[i].key)).text);
}

static void print_report(const json_t *report)
{
    size_t index;
    const json_t *script, *scripts = json_object_get(report, "scripts");
    if (json_array_size(scripts) == 0)
        output_line("No script: snapshots are saved only on `flightrec snapshot`.");
    json_array_foreach (scripts, index, script)
        print_script(script);
    print_causes(json_object_get(report, "causes"));
    print_records(json_object_get(report, "records"));
    print_reads(json_object_get(report, "reads"));
    if (json_array_size(json_object_get(report, "cautions")))
        print_heading("Cautions");
    print_each("  ", json_object_get(report, "cautions"));
    print_cost(json_object_get(report, "worst_case"));
}

static bool report_on(const struct invocation *invocation, const struct offline_scripts *scripts, struct error *err)
{
    struct needs needs = {0};
    struct session_cost cost = {0};
    json_t *report = NULL;
    bool ok = gather_needs(scripts, &needs, err) && estimate(invocation, &needs, &cost, err) &&
              check_extras(invocation, scripts, err) && add_cautions(&invocation->settings, &needs.cautions, err) &&
              ((report = describe(scripts, &needs, &cost)) || error_no_memory(err));
    if (ok)
        (invocation->json ? output_json : print_report)(report);
    json_decref(report);
    string_list_free(&cost.notes);
    needs_free(&needs);
    return ok;
}

static int run(struct invocation *invocation)
{
    struct error err = {0};
    struct string_list names = {0};
    struct script_sources sources = {0};
    struct offline_scripts scripts = {.host = {.settings = &invocation->settings, .params = &invocation->params}};
    bool ok = invocation_script_names(invocation, &names, &err) &&
              script_sources_read(&names, &invocation->inline_scripts, &sources, &err) &&
              offline_scripts_load(&scripts, &sources, &err) && report_on(invocation, &scripts, &err);
    offline_scripts_close(&scripts);
    script_sources_free(&sources);
    string_list_free(&names);
    return ok ? EXIT_DONE : output_failure(&err);
}

const struct subcommand check_command = {
    .name = "check",
    .section = HELP_RULES,
    .operands = "[SCRIPT...]",
    .max_operands = SIZE_MAX,
    .summary = "Restate the rules in English, with what a run would record, read and cost",
    .details = "It takes the settings and scripts of `run`, needs no rights and starts no session.",
    .example = "flightrec check slow-request --target orders --set limit=2s",
    .takes = TAKES_AGENT | TAKES_RECORDING | TAKES_SCRIPTS | TAKES_JSON,
    .run = run,
};
