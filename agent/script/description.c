#include "script/description.h"
#include "base/json.h"
#include "base/log.h"
#include "lua/wire.h"

#define MOST_NOTES 100
#define MOST_ADVICE 100

static json_t *take_text(struct buffer *text)
{
    json_t *string = json_string(buffer_text(text));
    buffer_free(text);
    return string;
}

static json_t *limits_in_words(const struct rule_options *options)
{
    struct buffer text = {0};
    buffer_printf(&text, "Keeps %s before and %s after; ",
                  options->before ? duration_text(options->before).text : "all history",
                  options->after ? duration_text(options->after).text : "nothing");
    if (options->worst) {
        buffer_printf(&text, "only the worst %u snapshots are kept.", (unsigned)options->worst);
        return take_text(&text);
    }
    buffer_printf(&text, "%s%s, ", options->max.count ? "at most " : "",
                  options->max.count ? rate_text(options->max).text : "any number");
    if (options->cooldown)
        buffer_printf(&text, "at least %s apart.", duration_text(options->cooldown).text);
    else
        buffer_append_text(&text, "with no cooldown.");
    return take_text(&text);
}

static json_t *describe_collect(unsigned set)
{
    json_t *kinds = json_array();
    for (unsigned kind = 0; kind < COLLECT_KIND_COUNT; kind++)
        if (set & COLLECT_BIT(kind))
            json_array_append_new(kinds, json_string(collect_words[kind]));
    return kinds;
}

static bool is_active(const struct declaration *declaration, const struct rule *rule)
{
    size_t index;
    const json_t *id;
    json_array_foreach (rule->subscriptions, index, id)
        if (!declaration->subscriptions[json_integer_value(id)].info.is_active)
            return false;
    return true;
}

json_t *description_of_rule(const struct declaration *declaration, size_t position)
{
    const struct rule *rule = &declaration->rules[position];
    const json_t *declared = json_array_get(json_object_get(declaration->document, "rules"), position);
    const struct rule_options *options = &rule->options;
    return json_pack("{ss si ss sb sb so ss ss ss ss si so so so sb}", "name", rule->name, "line", (int)rule->line,
                     "english", json_text_of(declared, "english"), "active", is_active(declaration, rule), "saves",
                     json_is_true(json_object_get(declared, "saves")), "limits", limits_in_words(options), "before",
                     options->before ? duration_text(options->before).text : "all", "after",
                     duration_text(options->after).text, "cooldown", duration_text(options->cooldown).text, "max",
                     rate_text(options->max).text, "worst", (int)options->worst, "attach",
                     json_from_list(&options->attach), "hooks", json_from_list(&options->hooks), "collect",
                     describe_collect(options->collect), "fleet", !options->is_local);
}

static void advise(const struct declaration *declaration, uint32_t line, const char *text, json_t *advice)
{
    char located[SCRIPT_FAULT_CAPACITY];
    script_source_locate(declaration->source, line, text, located);
    if (json_array_size(advice) < MOST_ADVICE)
        json_array_append_new(advice, json_string(located));
}

static void gather_advice(const struct declaration *declaration, bool with_naming, json_t *advice)
{
    for (size_t i = 0; i < declaration->declared_rule_count; i++) {
        const struct rule *rule = &declaration->rules[i];
        const json_t *declared = json_array_get(json_object_get(declaration->document, "rules"), i), *text;
        size_t index;
        json_array_foreach (json_object_get(declared, "advice"), index, text)
            if (json_is_string(text))
                advise(declaration, rule->line, json_string_value(text), advice);
        if (with_naming && i > 0 && !rule->is_named && json_is_true(json_object_get(declared, "saves")))
            advise(declaration, rule->line,
                   "name this rule, as in :snapshot({ name = \"slow-checkout\" }): limits follow the name, and its "
                   "number changes when a rule is added above it",
                   advice);
    }
    if (declaration->declared_rule_count == 0)
        advise(declaration, 0, "this script declares no rule", advice);
}

static json_t *describe_params(const json_t *declared)
{
    json_t *params = json_array();
    size_t index;
    const json_t *param;
    json_array_foreach (declared, index, param)
        json_array_append_new(params, json_pack("{ss ss sb}", "name", json_text_of(param, "name"), "value",
                                                json_text_of(param, "value"), "set",
                                                json_is_true(json_object_get(param, "is_set"))));
    return params;
}

json_t *description_of_notes(const struct declaration *declaration)
{
    const json_t *declared = json_object_get(declaration->document, "notes");
    json_t *notes = json_array(), *note;
    size_t index;
    json_array_foreach (declared, index, note)
        if (index < MOST_NOTES && json_is_string(note) && json_string_length(note) <= 2 * WIRE_MAX_TEXT)
            json_array_append(notes, note);
    return notes;
}

json_t *description_of_script(const struct declaration *declaration)
{
    json_t *rules = json_array(), *advice = json_array();
    for (size_t i = 0; i < declaration->declared_rule_count; i++)
        json_array_append_new(rules, description_of_rule(declaration, i));
    gather_advice(declaration, true, advice);
    return json_pack("{ss so so so so}", "script", declaration->source->label, "params",
                     describe_params(json_object_get(declaration->document, "params")), "rules", rules, "advice",
                     advice, "notes", description_of_notes(declaration));
}

void description_log_doubts(const struct declaration *declaration)
{
    json_t *doubts = json_array(), *text;
    size_t index;
    gather_advice(declaration, false, doubts);
    json_array_foreach (doubts, index, text)
        log_warning("%s", json_string_value(text));
    json_decref(doubts);
}
