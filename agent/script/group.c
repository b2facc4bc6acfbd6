#include "script/group.h"
#include "base/json.h"
#include "base/text.h"
#include <stdlib.h>

static bool check_param(struct script *const *scripts, size_t count, const char *name, struct error *err)
{
    struct string_list known = {0};
    for (size_t i = 0; i < count; i++) {
        size_t index;
        const json_t *param;
        json_array_foreach (json_object_get(script_declaration(scripts[i])->document, "params"), index, param) {
            string_list_add(&known, json_text_of(param, "name"));
            string_list_addf(&known, "%s.%s", script_source_of(scripts[i])->stem, json_text_of(param, "name"));
        }
    }
    struct suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < known.count; i++)
        suggestion_offer(&suggestion, known.items[i]);
    bool is_known = string_list_has(&known, name) ||
                    error_set(err, CAUSE_USAGE, "--set %s: no script has a param of that name", name);
    if (!is_known && suggestion.best)
        error_advise(err, "did you mean %s?", suggestion.best);
    else if (!is_known)
        error_advise(err, "`flightrec check SCRIPT` lists a script's params");
    string_list_free(&known);
    return is_known;
}

static bool rename_rule(struct declaration *script, size_t position, const json_t *taken, struct error *err)
{
    struct rule *rule = &script->rules[position];
    const char *base = script->source->origin == SCRIPT_INLINE ? "inline" : script->source->stem;
    for (unsigned number = 2; json_object_get(taken, rule->name); number++) {
        char *name = text_format("%s-%u", base, number);
        if (!name)
            return error_no_memory(err);
        free(rule->name);
        rule->name = name;
    }
    return true;
}

/* `taken` maps each name to where its rule is. */
static bool claim_names(struct declaration *script, bool named_ones, json_t *taken, struct error *err)
{
    for (size_t i = 0; i < script->declared_rule_count; i++) {
        const struct rule *rule = &script->rules[i];
        if (rule->is_named != named_ones)
            continue;
        const char *holder = json_string_value(json_object_get(taken, rule->name));
        if (holder && rule->is_named)
            return error_set(err, CAUSE_USAGE, "%s:%u: the rule at %s is already named \"%s\"; give each its own name",
                             script->source->label, (unsigned)rule->line, holder, rule->name);
        if (holder && !rename_rule(script, i, taken, err))
            return false;
        if (json_object_set_new(taken, rule->name, json_sprintf("%s:%u", script->source->label, (unsigned)rule->line)))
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
        ok = claim_names(script_declaration(scripts[i]), true, taken, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = claim_names(script_declaration(scripts[i]), false, taken, err);
    json_decref(taken);
    return ok;
}

struct outcome {
    bool is_known;
    struct error failure;
};

static void on_loaded(void *context, struct script *script, const struct error *failure)
{
    (void)script;
    *(struct outcome *)context = (struct outcome){true, failure ? *failure : (struct error){0}};
}

bool scripts_load_all(const struct script_host *host, const struct script_sources *sources, struct script **scripts,
                      struct error *err)
{
    struct outcome *outcomes = calloc(sources->count + 1, sizeof *outcomes);
    if (!outcomes)
        return error_no_memory(err);
    size_t started = 0;
    while (started < sources->count &&
           script_start(host, &sources->items[started], (struct load_listener){on_loaded, &outcomes[started]},
                        &scripts[started], err))
        started++;
    /* In order, so that the first script's failure is the one reported. */
    bool ok = started == sources->count;
    for (size_t i = 0; ok && i < started; i++) {
        while (!outcomes[i].is_known)
            uv_run(host->loop, UV_RUN_ONCE);
        ok = !outcomes[i].failure.cause || error_set(err, CAUSE_USAGE, "%s", outcomes[i].failure.message);
        if (!ok && started > 1 && strstr(outcomes[i].failure.message, "--set "))
            error_advise(err, "to give each script its own value, write --set SCRIPT.NAME=VALUE");
    }
    ok = ok && scripts_check_together(scripts, started, host->params, err);
    for (size_t i = 0; !ok && i < started; i++) {
        script_close(scripts[i]);
        scripts[i] = NULL;
    }
    free(outcomes);
    return ok;
}
