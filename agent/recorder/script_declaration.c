/* What a worker says that its script declares: sources, rules and options. None of it is trusted. */
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "os/file.h"
#include "recorder/script_state.h"
#include <stdlib.h>

#define LONGEST_NAME 100
#define LONGEST_SOURCE_NAME 4096
#define MOST_LISTED 32 /* Hooks or attachments of one rule. */
#define MOST_WORST 1000
#define LONGEST_AFTER DAY

static const char *const source_kinds[SOURCE_KIND_COUNT] = {"on", "span", "metric", "tail"};

static bool malformed(struct error *err, const char *what)
{
    return error_set(err, CAUSE_DAMAGED, "the worker sent a malformed %s", what);
}

static bool read_subscription(struct script *script, const json_t *object, struct script_subscription *out,
                              struct error *err)
{
    size_t kind = 0;
    while (kind < SOURCE_KIND_COUNT && strcmp(source_kinds[kind], json_text_of(object, "kind")) != 0)
        kind++;
    out->spec =
        (struct source_spec){(enum source_kind)kind, json_text_of(object, "name"), json_count_of(object, "every")};
    if (kind == SOURCE_KIND_COUNT || out->spec.every < 0)
        return malformed(err, "source");
    if (strlen(out->spec.name) > LONGEST_SOURCE_NAME)
        return error_set(err, CAUSE_USAGE, "a source's name has at most %d bytes", LONGEST_SOURCE_NAME);
    if (!source_describe(&out->spec, &out->info, err) ||
        (kind == SOURCE_TAIL && !script_permit_glob(script, out->spec.name, err)))
        return false;
    script->sessions |= out->info.sessions;
    out->match = match_create(json_object_get(object, "match"), err);
    return out->match != NULL;
}

static bool add_hook(struct script *script, const char *name, struct string_list *hooks, struct error *err)
{
    const struct settings *settings = script->host->settings;
    const struct hook_settings *hook = settings_find_hook(settings, name);
    if (hook || script->host->is_replay)
        return string_list_add_once(hooks, hook ? hook->name : name) || error_no_memory(err);

    struct suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < settings->hook_count; i++)
        suggestion_offer(&suggestion, settings->hooks[i].name);
    error_set(err, CAUSE_USAGE, "the settings have no hook \"%s\"", name);
    return suggestion.best ? error_advise(err, "did you mean %s?", suggestion.best)
                           : error_advise(err, "add a section [hook %s] with a command", name);
}

static bool add_attachment(struct script *script, const char *glob, struct string_list *globs, struct error *err)
{
    if (!script_permit_glob(script, glob, err))
        return false;
    char *absolute = path_absolute(NULL, glob);
    bool ok = (absolute && string_list_add_once(globs, absolute)) || error_no_memory(err);
    free(absolute);
    return ok;
}

typedef bool list_adder(struct script *script, const char *text, struct string_list *list, struct error *err);

static bool read_list(struct script *script, const json_t *texts, list_adder *add, struct string_list *list,
                      struct error *err)
{
    if (json_array_size(texts) > MOST_LISTED)
        return error_set(err, CAUSE_USAGE, "a rule has at most %d hooks and as many attachments", MOST_LISTED);
    if (texts)
        string_list_free(list);
    size_t index;
    const json_t *text;
    json_array_foreach (texts, index, text) {
        if (!json_is_string(text) || json_string_length(text) > LONGEST_SOURCE_NAME)
            return malformed(err, "option");
        if (!add(script, json_string_value(text), list, err))
            return false;
    }
    return true;
}

static bool read_duration(const json_t *options, const char *name, int64_t most, int64_t *out, struct error *err)
{
    const json_t *value = json_object_get(options, name);
    if (!value)
        return true;
    *out = json_integer_value(value);
    return (*out >= 0 && *out <= most) ||
           error_set(err, CAUSE_USAGE, "%s must be at most %s", name, duration_text(most).text);
}

bool script_apply_options(struct script *script, const json_t *given, struct rule_options *options, struct error *err)
{
    const char *max = json_string_value(json_object_get(given, "max"));
    return read_duration(given, "before", 3650 * DAY, &options->before, err) &&
           read_duration(given, "after", LONGEST_AFTER, &options->after, err) &&
           read_duration(given, "cooldown", 3650 * DAY, &options->cooldown, err) &&
           (!max || rate_parse(max, &options->max, err)) &&
           read_list(script, json_object_get(given, "hook"), add_hook, &options->hooks, err) &&
           read_list(script, json_object_get(given, "attach"), add_attachment, &options->attach, err);
}

bool script_options_copy(const struct rule_options *options, struct rule_options *out)
{
    *out = *options;
    out->attach = out->hooks = (struct string_list){0};
    return string_list_merge(&out->attach, &options->attach) && string_list_merge(&out->hooks, &options->hooks);
}

void script_options_free(struct rule_options *options)
{
    string_list_free(&options->attach);
    string_list_free(&options->hooks);
}

bool script_is_rule_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            return false;
    return *name && strlen(name) <= LONGEST_NAME;
}

struct script_rule *script_find_rule(const struct script *script, const char *name)
{
    for (size_t i = 0; i < script->rule_count; i++)
        if (script->rules[i].name && strcmp(script->rules[i].name, name) == 0)
            return &script->rules[i];
    return NULL;
}

static const struct script_subscription *subscription_at(const struct script *script, const json_t *id)
{
    bool exists = json_is_integer(id) && (uint64_t)json_integer_value(id) < script->subscription_count;
    return exists ? &script->subscriptions[json_integer_value(id)] : NULL;
}

/* A rule that reads no stream is a timer, whose handler may judge by anything that the script has seen. */
static bool read_sources(const struct script *script, const json_t *object, struct script_rule *rule, struct error *err)
{
    size_t index;
    const json_t *id;
    rule->subscriptions = json_object_get(object, "subscriptions");
    rule->seen_by = subscription_at(script, json_object_get(object, "seen_by"));
    json_array_foreach (rule->subscriptions, index, id) {
        const struct script_subscription *subscription = subscription_at(script, id);
        if (!subscription)
            return malformed(err, "rule");
        rule->streams |= subscription->info.sessions | OWN_EVENTS_BIT;
    }
    if (!rule->streams)
        rule->streams = script->sessions | OWN_EVENTS_BIT;
    return true;
}

static bool read_rule(struct script *script, const json_t *object, size_t position, struct error *err)
{
    const struct settings *settings = script->host->settings;
    const json_t *options = json_object_get(object, "options");
    const char *name = json_string_value(json_object_get(options, "name"));
    long long worst = json_count_of(object, "worst");
    if ((name && !script_is_rule_name(name)) || worst < 0 || worst > MOST_WORST)
        return malformed(err, "rule");

    struct script_rule *rule = &script->rules[position];
    *rule = (struct script_rule){
        .name = name        ? text_copy(name)
                : !position ? text_copy(script->source.stem)
                            : text_format("%s-%u", script->source.stem, (unsigned)position + 1),
        .is_named = name != NULL,
        .line = (uint32_t)json_count_of(object, "line"),
        .options = {settings->snapshots.before, settings->snapshots.after, settings->snapshots.cooldown,
                    settings->snapshots.max, .worst = (uint32_t)worst},
    };
    if (!rule->name)
        return error_no_memory(err);
    return read_sources(script, object, rule, err) && script_apply_options(script, options, &rule->options, err);
}

bool script_declare(struct script *script, json_t *declaration, uint32_t *line, struct error *err)
{
    script->declaration = declaration;
    const json_t *subscriptions = json_object_get(declaration, "subscriptions");
    const json_t *rules = json_object_get(declaration, "rules");
    if (!json_is_array(subscriptions) || json_array_size(subscriptions) > WIRE_MAX_SUBSCRIPTIONS ||
        !json_is_array(rules) || json_array_size(rules) > WIRE_MAX_RULES)
        return malformed(err, "declaration");
    script->subscriptions = calloc(json_array_size(subscriptions) + 1, sizeof *script->subscriptions);
    script->rules = calloc(json_array_size(rules) + SCRIPT_MAX_EXTRA_RULES, sizeof *script->rules);
    if (!script->subscriptions || !script->rules)
        return error_no_memory(err);

    size_t index;
    const json_t *object;
    json_array_foreach (subscriptions, index, object) {
        *line = (uint32_t)json_count_of(object, "line");
        if (!read_subscription(script, object, &script->subscriptions[script->subscription_count++], err))
            return false;
    }
    json_array_foreach (rules, index, object) {
        *line = (uint32_t)json_count_of(object, "line");
        script->declared_rule_count = ++script->rule_count;
        if (!read_rule(script, object, index, err))
            return false;
    }
    *line = 0;
    return script_describe(script, err);
}

void script_free_declaration(struct script *script)
{
    for (size_t i = 0; i < script->subscription_count; i++)
        match_free(script->subscriptions[i].match);
    for (size_t i = 0; i < script->rule_count; i++) {
        free(script->rules[i].name);
        free(script->rules[i].last_error);
        json_decref(script->rules[i].suppressed_by);
        script_options_free(&script->rules[i].options);
    }
    free(script->subscriptions);
    free(script->rules);
    json_decref(script->declaration);
    json_decref(script->description);
}

bool script_add_needs(const struct script *script, struct needs *needs, struct error *err)
{
    for (size_t i = 0; i < script->subscription_count; i++) {
        const json_t *declared = json_array_get(json_object_get(script->declaration, "subscriptions"), i);
        if (!source_add_needs(&script->subscriptions[i].spec, needs, err))
            return error_wrap(err, "%s:%u", script->source.label, (unsigned)json_count_of(declared, "line"));
    }
    return !json_is_true(json_object_get(script->declaration, "activity_ids")) || needs_add_activity_ids(needs, err);
}

bool script_has_param(const struct script *script, const char *name)
{
    size_t index;
    const json_t *param;
    json_array_foreach (json_object_get(script->description, "params"), index, param)
        if (strcmp(json_text_of(param, "name"), name) == 0)
            return true;
    return false;
}

const struct rule_options *script_rule_options(const struct script *script, const char *rule)
{
    const struct script_rule *found = script_find_rule(script, rule);
    return found ? &found->options : NULL;
}
