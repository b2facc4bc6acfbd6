/* Loading the scripts of one agent, and what must hold between them. */
#include "base/json.h"
#include "base/text.h"
#include "recorder/script_sources.h"
#include "recorder/script_state.h"
#include <stdlib.h>

static bool check_param(struct script *const *scripts, size_t count, const char *name, struct error *err)
{
    struct suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < count; i++) {
        if (script_has_param(scripts[i], name))
            return true;
        size_t index;
        const json_t *param;
        json_array_foreach (json_object_get(scripts[i]->description, "params"), index, param)
            suggestion_offer(&suggestion, json_text_of(param, "name"));
    }
    error_set(err, CAUSE_USAGE, "--set %s: no script has a param of that name", name);
    return suggestion.best ? error_advise(err, "did you mean %s?", suggestion.best)
                           : error_advise(err, "`flightrec check SCRIPT` lists a script's params");
}

static bool rename_rule(struct script *script, size_t position, const json_t *taken, struct error *err)
{
    struct script_rule *rule = &script->rules[position];
    const char *base = script->source.origin == SCRIPT_INLINE ? "inline" : script->source.stem;
    for (unsigned number = 2; json_object_get(taken, rule->name); number++) {
        char *name = text_format("%s-%u", base, number);
        if (!name)
            return error_no_memory(err);
        free(rule->name);
        rule->name = name;
    }
    json_t *described = json_array_get(json_object_get(script->description, "rules"), position);
    return json_object_set_new(described, "name", json_string(rule->name)) == 0 || error_no_memory(err);
}

/* `taken` maps each name to where its rule is. */
static bool claim_names(struct script *script, bool named_ones, json_t *taken, struct error *err)
{
    for (size_t i = 0; i < script->declared_rule_count; i++) {
        const struct script_rule *rule = &script->rules[i];
        if (rule->is_named != named_ones)
            continue;
        const char *holder = json_string_value(json_object_get(taken, rule->name));
        if (holder && rule->is_named)
            return error_set(err, CAUSE_USAGE, "%s:%u: the rule at %s is already named \"%s\"; give each its own name",
                             script->source.label, (unsigned)rule->line, holder, rule->name);
        if (holder && !rename_rule(script, i, taken, err))
            return false;
        if (json_object_set_new(taken, rule->name, json_sprintf("%s:%u", script->source.label, (unsigned)rule->line)))
            return error_no_memory(err);
    }
    return true;
}

bool scripts_check_together(struct script *const *scripts, size_t count, const struct string_list *params,
                            struct error *err)
{
    json_t *taken = json_object();
    bool ok = true;
    for (size_t i = 0; ok && params && i < params->count; i++) {
        char *name = text_copy_part(params->items[i], strcspn(params->items[i], "="));
        ok = name ? check_param(scripts, count, name, err) : error_no_memory(err);
        free(name);
    }
    for (size_t i = 0; ok && i < count; i++)
        ok = claim_names(scripts[i], true, taken, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = claim_names(scripts[i], false, taken, err);
    json_decref(taken);
    return ok;
}

/* The outcome is read from the scripts themselves, so that the first failure in order is the one reported. */
static void ignore_loaded(void *context, struct script *script, const struct error *failure)
{
    (void)context, (void)script, (void)failure;
}

bool scripts_load_all(struct script_host *host, const struct script_sources *sources, struct script **scripts,
                      struct error *err)
{
    host->loaded = ignore_loaded;
    size_t started = 0;
    while (started < sources->count && script_start(host, &sources->items[started], &scripts[started], err))
        started++;
    bool ok = started == sources->count;
    for (size_t i = 0; ok && i < started; i++) {
        while (!scripts[i]->description && !scripts[i]->failures)
            uv_run(host->loop, UV_RUN_ONCE);
        ok = scripts[i]->description || error_set(err, CAUSE_USAGE, "%s", scripts[i]->last_failure);
    }
    if (ok && scripts_check_together(scripts, started, host->params, err))
        return true;
    for (size_t i = 0; i < started; i++) {
        script_close(scripts[i]);
        scripts[i] = NULL;
    }
    return false;
}
