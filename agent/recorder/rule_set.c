#include "base/array.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "event/own.h"
#include "os/clock.h"
#include "recorder/incidents.h"
#include "recorder/losses.h"
#include "recorder/rule_slots.h"
#include <stdlib.h>

static struct recorder *recorder_of(void *context)
{
    return ((struct rule_set *)context)->recorder;
}

static const char *on_fired(void *context, struct script *script, const struct firing *firing)
{
    (void)script;
    return incidents_fire(recorder_of(context)->incidents, firing);
}

static void on_noted(void *context, struct script *script, const char *text)
{
    const char *stem = script_source_of(script)->stem;
    log_info("%s: %s", stem, text);
    /* A script may print while it loads, before there is anything to record into. */
    if (recorder_of(context)->sessions.count)
        recorder_publish_text(recorder_of(context), OWN_NOTE, text, stem);
}

static void on_dropped(void *context, struct script *script, const struct loss *loss)
{
    losses_report(recorder_of(context)->losses, loss, script_source_of(script)->stem);
}

static struct progress ask_progress(void *context, unsigned sessions)
{
    return session_set_progress(&recorder_of(context)->sessions, sessions);
}

static void ask_barrier(void *context, unsigned sessions, int64_t time)
{
    session_set_barrier(&recorder_of(context)->sessions, sessions, time);
}

bool rule_slots_gather_needs(const struct rule_set *rules, struct needs *out, struct error *err)
{
    for (const struct rule_slot *slot = rules->slots; slot < rules->slots + rules->count; slot++)
        if (!script_add_needs(slot->incoming ? slot->incoming : slot->current, out, err))
            return false;
    struct session_plan plan = rules->recorder->host.plan;
    plan.needs = out;
    return settings_add_needs(plan.settings, out, err) && session_plan_check(&plan, err);
}

bool rule_slots_route(struct rule_set *rules, struct error *err)
{
    struct script **scripts = calloc(2 * rules->count + 1, sizeof *scripts);
    size_t count = 0;
    for (size_t i = 0; scripts && i < rules->count; i++) {
        scripts[count++] = rules->slots[i].current;
        if (rules->slots[i].outgoing)
            scripts[count++] = rules->slots[i].outgoing;
    }
    bool ok = router_set_scripts(rules->recorder->router, scripts, count) && scripts;
    free(scripts);
    return ok || error_no_memory(err);
}

static bool load(struct rule_set *rules, const struct script_sources *sources, struct error *err)
{
    struct script **scripts = calloc(sources->count + 1, sizeof *scripts);
    rules->slots = calloc(sources->count + 1, sizeof *rules->slots);
    bool ok = scripts && rules->slots ? scripts_load_all(&rules->host, sources, scripts, err) : error_no_memory(err);
    for (; ok && rules->count < sources->count; rules->count++)
        rules->slots[rules->count] = (struct rule_slot){.rules = rules, .current = scripts[rules->count]};
    free(scripts);
    return ok;
}

bool rule_set_open(struct recorder *recorder, struct rule_set **out, struct error *err)
{
    struct rule_set *rules = calloc(1, sizeof *rules);
    if (!rules)
        return error_no_memory(err);
    uv_timer_init(&recorder->loop, &rules->timer);
    rules->recorder = recorder;
    rules->host = (struct script_host){
        .loop = &recorder->loop,
        .settings = recorder->settings,
        .params = recorder->options->params,
        .context = rules,
        .fired = on_fired,
        .noted = on_noted,
        .dropped = on_dropped,
        .progress = ask_progress,
        .barrier = ask_barrier,
    };
    struct script_sources sources = {0};
    bool ok = script_sources_read(recorder->options->script_names, recorder->options->inline_scripts, &sources, err) &&
              load(rules, &sources, err) && rule_slots_gather_needs(rules, &recorder->needs, err);
    script_sources_free(&sources);
    if (ok)
        *out = rules;
    else
        rule_set_close(rules);
    return ok;
}

static void on_closed(uv_handle_t *timer)
{
    struct rule_set *rules = CONTAINER_OF(timer, struct rule_set, timer);
    string_list_free(&rules->failures);
    free(rules->slots);
    free(rules);
}

void rule_set_close(struct rule_set *rules)
{
    if (!rules)
        return;
    for (size_t i = 0; i < rules->count; i++)
        script_close(rules->slots[i].current);
    rules->count = 0;
    uv_close((uv_handle_t *)&rules->timer, on_closed);
}

bool rule_set_begin(struct rule_set *rules, struct error *err)
{
    for (size_t i = 0; i < rules->count; i++)
        script_begin(rules->slots[i].current, rules->recorder->started);
    return rule_slots_route(rules, err);
}

void rule_set_poll(struct rule_set *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        script_poll(rules->slots[i].current);
        if (rules->slots[i].outgoing)
            script_poll(rules->slots[i].outgoing);
    }
}

static void on_finished(void *context)
{
    ((struct rule_set *)context)->outstanding--;
}

void rule_set_finish(struct rule_set *rules)
{
    int64_t now = clock_now();
    rules->outstanding = rules->count;
    for (size_t i = 0; i < rules->count; i++)
        script_finish(rules->slots[i].current, now, on_finished, rules);
}

bool rule_set_is_idle(const struct rule_set *rules)
{
    return !rules->outstanding && !rules->is_reloading;
}

bool rule_set_may_read(const struct rule_set *rules, const char *rule, const char *path)
{
    for (size_t i = 0; i < rules->count; i++)
        if ((!rule || script_rule_options(rules->slots[i].current, rule)) &&
            script_may_read(rules->slots[i].current, path))
            return true;
    return false;
}

const struct rule_options *rule_set_options(const struct rule_set *rules, const char *rule, struct error *err)
{
    struct suggestion suggestion = {.wanted = rule};
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule_options *options = script_rule_options(rules->slots[i].current, rule);
        if (options)
            return options;
        size_t index;
        const json_t *described;
        json_array_foreach (json_object_get(script_description(rules->slots[i].current), "rules"), index, described)
            suggestion_offer(&suggestion, json_text_of(described, "name"));
    }
    error_set(err, CAUSE_USAGE, "there is no rule named \"%s\"", rule);
    if (suggestion.best)
        error_advise(err, "did you mean %s?", suggestion.best);
    else
        error_advise(err, "`flightrec status` lists them");
    return NULL;
}

void rule_set_add_to_extras(const struct rule_set *rules, struct snapshot_extras *extras)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct script_source *source = script_source_of(rules->slots[i].current);
        snapshot_extras_add_script(extras, source->stem, source->text);
    }
    const struct string_list *params = rules->recorder->options->params;
    for (size_t i = 0; i < params->count; i++) {
        buffer_append_text(&extras->settings, i ? "; --set " : "\n; The scripts' params were given as:\n; --set ");
        utf8_append_printable(&extras->settings, params->items[i], strlen(params->items[i]));
        buffer_append_text(&extras->settings, "\n");
    }
}

struct script *rule_set_next(const struct rule_set *rules, size_t *position)
{
    return *position < rules->count ? rules->slots[(*position)++].current : NULL;
}

json_t *rule_set_status(const struct rule_set *rules, struct string_list *problems)
{
    json_t *array = json_array();
    for (size_t i = 0; array && i < rules->count; i++)
        script_status(rules->slots[i].current, array, problems);
    for (size_t i = 0; !rules->is_reloading && i < rules->failures.count; i++)
        string_list_addf(problems, "The last reload failed, and the old script still runs: %s",
                         rules->failures.items[i]);
    return array;
}
