#include "script/declaration.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "builtin/causes.h"
#include "lua/wire.h"
#include "os/container.h"
#include "os/platform.h"
#include <stdlib.h>

#define MOST_TYPED_GLOBS 256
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

static bool is_within_typed_folder(const char *glob, const char *folder)
{
    size_t length = strlen(folder);
    return length > 1 && !strpbrk(folder, "*?") && text_starts_with(glob, folder) && !strstr(glob + length, "..") &&
           (path_is_separator(glob[length]) || path_is_separator(folder[length - 1]));
}

static bool is_quoted_in(const char *text, const char *glob)
{
    size_t length = strlen(glob);
    for (const char *at = text; length && (at = strstr(at, glob)); at++)
        if (at > text && strchr("\"'[", at[-1]) && at[length] && strchr("\"']", at[length]))
            return true;
    return false;
}

/* Once a script typed with -e runs, a path may come from an event; so it must then stand in the text. */
static bool is_typed(const struct declaration *declaration, const char *glob)
{
    if (declaration->source->origin == SCRIPT_INLINE &&
        (!declaration->is_complete || is_quoted_in(declaration->source->text, glob)))
        return true;
    const struct string_list *params = declaration->host->params;
    for (size_t i = 0; params && i < params->count; i++) {
        const char *value = strchr(params->items[i], '=');
        if (value && (strcmp(value + 1, glob) == 0 || is_within_typed_folder(glob, value + 1)))
            return true;
    }
    return false;
}

bool declaration_refuse_glob(const char *absolute, bool was_relative, struct error *err)
{
    return error_set(err, CAUSE_USAGE,
                     "this script may not read %s%s; allow it with the setting triggers.allow_read, or pass the path "
                     "with --set",
                     absolute, was_relative ? " (a relative path starts at the working folder)" : "");
}

/* Comparing with triggers.allow_read takes the disk, so it is left to the loader, or to whoever reads each file. */
static bool admit_glob(struct declaration *declaration, const char *glob, struct error *err)
{
    if (declaration->host->is_replay)
        return true;
    char *absolute = path_absolute(NULL, glob);
    bool ok = absolute || error_no_memory(err);
    if (ok && is_typed(declaration, glob) && declaration->policy.typed.count < MOST_TYPED_GLOBS)
        ok = string_list_add_once(&declaration->policy.typed, absolute) || error_no_memory(err);
    else if (ok && !declaration->host->settings->triggers.allow_read.count)
        ok = declaration_refuse_glob(absolute, !path_is_absolute(glob), err);
    else if (ok && !declaration->is_complete)
        ok = json_array_append_new(declaration->untyped_globs,
                                   json_pack("{so sb}", "glob", json_string_nocheck(absolute), "was_relative",
                                             !path_is_absolute(glob))) == 0 ||
             error_no_memory(err);
    free(absolute);
    return ok;
}

static void place_untyped_globs(const struct declaration *declaration, uint32_t line)
{
    for (size_t i = json_array_size(declaration->untyped_globs); i-- > 0;) {
        json_t *glob = json_array_get(declaration->untyped_globs, i);
        if (json_object_get(glob, "line"))
            return;
        json_object_set_new(glob, "line", json_integer(line));
    }
}

static bool read_subscription(struct declaration *declaration, const json_t *object, struct subscription *out,
                              struct error *err)
{
    size_t kind = 0;
    while (kind < SOURCE_KIND_COUNT && strcmp(source_kinds[kind], json_text_of(object, "kind")) != 0)
        kind++;
    out->spec = (struct source_spec){(enum source_kind)kind, json_text_of(object, "name"),
                                     json_count_of(object, "every"), json_object_get(object, "matches")};
    if (kind == SOURCE_KIND_COUNT || out->spec.every < 0)
        return malformed(err, "source");
    if (strlen(out->spec.name) > LONGEST_SOURCE_NAME)
        return error_set(err, CAUSE_USAGE, "a source's name has at most %d bytes", LONGEST_SOURCE_NAME);
    if (!source_describe(&out->spec, &out->info, err) ||
        (kind == SOURCE_TAIL && !admit_glob(declaration, out->spec.name, err)))
        return false;
    declaration->sessions |= out->info.sessions;
    out->match = match_create(json_object_get(object, "match"), err);
    return out->match != NULL;
}

static bool add_hook(struct declaration *declaration, const char *name, struct string_list *hooks, struct error *err)
{
    const struct settings *settings = declaration->host->settings;
    const struct hook_settings *hook = settings_find_hook(settings, name);
    if (hook || declaration->host->is_replay)
        return string_list_add_once(hooks, hook ? hook->name : name) || error_no_memory(err);

    struct suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < settings->hook_count; i++)
        suggestion_offer(&suggestion, settings->hooks[i].name);
    error_set(err, CAUSE_USAGE, "the settings have no hook \"%s\"", name);
    return suggestion.best ? error_advise(err, "did you mean %s?", suggestion.best)
                           : error_advise(err, "add a section [hook %s] with a command", name);
}

static bool add_attachment(struct declaration *declaration, const char *glob, struct string_list *globs,
                           struct error *err)
{
    if (!admit_glob(declaration, glob, err))
        return false;
    char *absolute = path_absolute(NULL, glob);
    bool ok = (absolute && string_list_add_once(globs, absolute)) || error_no_memory(err);
    free(absolute);
    return ok;
}

typedef bool list_adder(struct declaration *declaration, const char *text, struct string_list *list, struct error *err);

static bool read_list(struct declaration *declaration, const json_t *texts, list_adder *add, struct string_list *list,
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
        if (!add(declaration, json_string_value(text), list, err))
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

static bool read_collect(const json_t *options, unsigned *out, struct error *err)
{
    const char *kinds = json_string_value(json_object_get(options, "collect"));
    if (!kinds)
        return true;
    *out = 0;
    return collect_parse(kinds, out, err);
}

bool declaration_apply_options(struct declaration *declaration, const json_t *given, struct rule_options *options,
                               struct error *err)
{
    const char *max = json_string_value(json_object_get(given, "max"));
    if (json_object_get(given, "fleet"))
        options->is_local = json_is_false(json_object_get(given, "fleet"));
    return read_duration(given, "before", 3650 * DAY, &options->before, err) &&
           read_duration(given, "after", LONGEST_AFTER, &options->after, err) &&
           read_duration(given, "cooldown", 3650 * DAY, &options->cooldown, err) &&
           (!max || rate_parse(max, &options->max, err)) && read_collect(given, &options->collect, err) &&
           read_list(declaration, json_object_get(given, "hook"), add_hook, &options->hooks, err) &&
           read_list(declaration, json_object_get(given, "attach"), add_attachment, &options->attach, err);
}

bool rule_name_is_valid(const char *name)
{
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            return false;
    return *name && strlen(name) <= LONGEST_NAME;
}

struct rule *declaration_find_rule(const struct declaration *declaration, const char *name)
{
    for (size_t i = 0; i < declaration->rule_count; i++)
        if (declaration->rules[i].name && strcmp(declaration->rules[i].name, name) == 0)
            return &declaration->rules[i];
    return NULL;
}

static const struct subscription *subscription_at(const struct declaration *declaration, const json_t *id)
{
    bool exists = json_is_integer(id) && (uint64_t)json_integer_value(id) < declaration->subscription_count;
    return exists ? &declaration->subscriptions[json_integer_value(id)] : NULL;
}

/* A rule that reads no stream is a timer, whose handler may judge by anything that the script has seen. */
static bool read_sources(const struct declaration *declaration, const json_t *object, struct rule *rule,
                         struct error *err)
{
    size_t index;
    const json_t *id;
    rule->subscriptions = json_object_get(object, "subscriptions");
    rule->seen_by = subscription_at(declaration, json_object_get(object, "seen_by"));
    json_array_foreach (rule->subscriptions, index, id) {
        const struct subscription *subscription = subscription_at(declaration, id);
        if (!subscription)
            return malformed(err, "rule");
        rule->streams |= subscription->info.sessions | OWN_EVENTS_BIT;
    }
    if (!rule->streams)
        rule->streams = declaration->sessions | OWN_EVENTS_BIT;
    return true;
}

static bool read_record(const json_t *record, struct rule *rule, struct error *err)
{
    const json_t *providers = json_object_get(record, "provider"), *kernel = json_object_get(record, "kernel");
    long long sample_rate = json_count_of(record, "sample_rate");
    if (json_array_size(providers) > MOST_LISTED || json_array_size(kernel) > MOST_LISTED)
        return error_set(err, CAUSE_USAGE, ":record() takes at most %d providers and as many kernel events",
                         MOST_LISTED);
    bool ok = (sample_rate >= 0 && sample_rate <= WIRE_MAX_SAMPLE_RATE) || malformed(err, "rule");
    rule->extra.sample_rate = (uint32_t)sample_rate;
    for (size_t i = 0; ok && i < json_array_size(providers); i++)
        ok = json_is_string(json_array_get(providers, i))
                 ? needs_add_provider(&rule->extra, json_string_value(json_array_get(providers, i)), false, err)
                 : malformed(err, "rule");
    for (size_t i = 0; ok && i < json_array_size(kernel); i++)
        ok = json_is_string(json_array_get(kernel, i))
                 ? needs_add_kernel(&rule->extra, json_string_value(json_array_get(kernel, i)), false, err)
                 : malformed(err, "rule");
    return (ok && read_duration(record, "duration", DAY, &rule->extra_duration, err)) || error_wrap(err, ":record()");
}

static bool read_rule(struct declaration *declaration, const json_t *object, size_t position, struct error *err)
{
    const struct settings *settings = declaration->host->settings;
    const json_t *options = json_object_get(object, "options");
    const char *name = json_string_value(json_object_get(options, "name"));
    long long worst = json_count_of(object, "worst");
    if ((name && !rule_name_is_valid(name)) || worst < 0 || worst > MOST_WORST)
        return malformed(err, "rule");

    struct rule *rule = &declaration->rules[position];
    *rule = (struct rule){
        .name = name        ? text_copy(name)
                : !position ? text_copy(declaration->source->stem)
                            : text_format("%s-%u", declaration->source->stem, (unsigned)position + 1),
        .is_named = name != NULL,
        .line = (uint32_t)json_count_of(object, "line"),
        .options = {settings->snapshots.before, settings->snapshots.after, settings->snapshots.cooldown,
                    settings->snapshots.max, .worst = (uint32_t)worst, .collect = settings_collect(settings)},
    };
    if (!rule->name)
        return error_no_memory(err);
    return read_sources(declaration, object, rule, err) && read_record(json_object_get(object, "record"), rule, err) &&
           declaration_apply_options(declaration, options, &rule->options, err);
}

bool declaration_read(struct declaration *declaration, json_t *document, uint32_t *line, struct error *err)
{
    declaration->document = document;
    declaration->untyped_globs = json_array();
    const json_t *subscriptions = json_object_get(document, "subscriptions");
    const json_t *rules = json_object_get(document, "rules");
    if (!json_is_array(subscriptions) || json_array_size(subscriptions) > WIRE_MAX_SUBSCRIPTIONS ||
        !json_is_array(rules) || json_array_size(rules) > WIRE_MAX_RULES)
        return malformed(err, "declaration");
    declaration->subscriptions = calloc(json_array_size(subscriptions) + 1, sizeof *declaration->subscriptions);
    declaration->rules = calloc(json_array_size(rules) + DECLARATION_MAX_EXTRA_RULES, sizeof *declaration->rules);
    if (!declaration->subscriptions || !declaration->rules || !declaration->untyped_globs)
        return error_no_memory(err);

    size_t index;
    const json_t *object;
    json_array_foreach (subscriptions, index, object) {
        *line = (uint32_t)json_count_of(object, "line");
        if (!read_subscription(declaration, object, &declaration->subscriptions[declaration->subscription_count++],
                               err))
            return false;
        place_untyped_globs(declaration, *line);
    }
    json_array_foreach (rules, index, object) {
        *line = (uint32_t)json_count_of(object, "line");
        declaration->declared_rule_count = ++declaration->rule_count;
        if (!read_rule(declaration, object, index, err))
            return false;
        place_untyped_globs(declaration, *line);
    }
    *line = 0;
    declaration->is_complete = true;
    return true;
}

void declaration_free(struct declaration *declaration)
{
    for (size_t i = 0; i < declaration->subscription_count; i++)
        match_free(declaration->subscriptions[i].match);
    for (size_t i = 0; i < declaration->rule_count; i++) {
        free(declaration->rules[i].name);
        rule_options_free(&declaration->rules[i].options);
        needs_free(&declaration->rules[i].extra);
    }
    free(declaration->subscriptions);
    free(declaration->rules);
    json_decref(declaration->document);
    json_decref(declaration->untyped_globs);
    read_policy_free(&declaration->policy);
}

bool declaration_add_needs(const struct declaration *declaration, struct needs *needs, struct error *err)
{
    for (size_t i = 0; i < declaration->subscription_count; i++) {
        const json_t *declared = json_array_get(json_object_get(declaration->document, "subscriptions"), i);
        const struct source_spec *spec = &declaration->subscriptions[i].spec;
        const char *provider = json_text_of(declared, "provider");
        needs->endings_without_kernel |=
            (declaration->host->settings->kernel.enabled == CHOICE_NO || container_confines_agent()) &&
            (text_same(spec->name, "process.exit") || text_same(spec->name, "process.crash"));
        if (*provider ? !needs_add_provider(needs, provider, true, err) : !source_add_needs(spec, needs, err))
            return error_wrap(err, "%s:%u", declaration->source->label, (unsigned)json_count_of(declared, "line"));
    }
    if (json_is_true(json_object_get(declaration->document, "awaits_event")))
        needs->explaining |= CAUSES_OF_A_DELAY;
    return !json_is_true(json_object_get(declaration->document, "activity_ids")) || needs_add_activity_ids(needs, err);
}

bool declaration_add_extras(const struct declaration *declaration, struct needs *needs, struct error *err)
{
    for (const struct rule *rule = declaration->rules; rule < declaration->rules + declaration->rule_count; rule++)
        if (!needs_add_recording(needs, &rule->extra, err))
            return error_wrap(err, "%s:%u", declaration->source->label, (unsigned)rule->line);
    return true;
}

/* Past the limit a handler's snapshots keep the rule's name, so that names cannot defeat the limits. */
struct rule *declaration_name_rule(struct declaration *declaration, struct rule *origin, const char *name,
                                   const struct rule_options *options)
{
    struct rule *named = declaration_find_rule(declaration, name);
    if (named || !rule_name_is_valid(name) ||
        declaration->rule_count == declaration->declared_rule_count + DECLARATION_MAX_EXTRA_RULES)
        return named ? named : origin;
    named = &declaration->rules[declaration->rule_count];
    *named = (struct rule){.name = text_copy(name), .is_named = true, .line = origin->line};
    if (named->name && rule_options_copy(options, &named->options)) {
        declaration->rule_count++;
        return named;
    }
    free(named->name);
    rule_options_free(&named->options);
    return origin;
}
