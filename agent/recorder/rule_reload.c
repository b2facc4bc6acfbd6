/* Replaces scripts while recording goes on. Old and new share one instant: the old runs the events up to it,
 * and the new those after. */
#include "base/array.h"
#include "base/log.h"
#include "os/clock.h"
#include "recorder/rule_slots.h"
#include "source/sources.h"
#include <stdlib.h>

#define SETTLE_MILLISECONDS 10

static void conclude(struct rule_set *rules)
{
    for (size_t i = 0; i < rules->failures.count; i++)
        log_error("reloading: %s", rules->failures.items[i]);
    log_info("reloaded: %zu of %zu scripts replaced", rules->replaced, rules->count);
    rules->is_reloading = false;
    if (rules->done)
        rules->done(rules->done_context, rules->replaced, &rules->failures);
}

static void note_failure(struct rule_set *rules, const struct error *err)
{
    string_list_add(&rules->failures, err->message);
}

static void close_outgoing(struct rule_set *rules)
{
    struct error err;
    for (struct rule_slot *slot = rules->slots; slot < rules->slots + rules->count; slot++) {
        struct script *outgoing = slot->outgoing;
        slot->outgoing = NULL;
        if (outgoing && !rule_slots_route(rules, &err))
            note_failure(rules, &err);
        script_close(outgoing);
    }
}

static void await_settling(uv_timer_t *timer)
{
    struct rule_set *rules = CONTAINER_OF(timer, struct rule_set, timer);
    if (rules->outstanding || !session_set_is_settled(&rules->recorder->sessions) ||
        !sources_are_settled(rules->recorder->sources))
        return;
    uv_timer_stop(timer);
    close_outgoing(rules);
    conclude(rules);
}

static void on_finished(void *context)
{
    ((struct rule_set *)context)->outstanding--;
}

static void swap_scripts(struct rule_set *rules)
{
    int64_t now = clock_now();
    for (struct rule_slot *slot = rules->slots; slot < rules->slots + rules->count; slot++) {
        if (!slot->incoming)
            continue;
        slot->outgoing = slot->current;
        slot->current = slot->incoming;
        slot->incoming = NULL;
        rules->replaced++;
        rules->outstanding++;
        script_take_over(slot->current, now);
        script_finish(slot->outgoing, now, on_finished, rules);
    }
}

static void drop_incoming(struct rule_set *rules, bool even_loaded)
{
    for (struct rule_slot *slot = rules->slots; slot < rules->slots + rules->count; slot++) {
        if (even_loaded || !slot->has_loaded) {
            script_close(slot->incoming);
            slot->incoming = NULL;
        }
    }
}

static bool check_together(const struct rule_set *rules, struct error *err)
{
    struct script **scripts = calloc(rules->count + 1, sizeof *scripts);
    if (!scripts)
        return error_no_memory(err);
    for (size_t i = 0; i < rules->count; i++)
        scripts[i] = rules->slots[i].incoming ? rules->slots[i].incoming : rules->slots[i].current;
    bool ok = scripts_check_together(scripts, rules->count, NULL, err);
    free(scripts);
    return ok;
}

static void apply(uv_timer_t *timer)
{
    struct rule_set *rules = CONTAINER_OF(timer, struct rule_set, timer);
    struct recorder *recorder = rules->recorder;
    struct needs needs = {0};
    struct error err;
    drop_incoming(rules, false);
    if (check_together(rules, &err) && rule_slots_gather_needs(rules, &needs, &err)) {
        struct needs replaced = recorder->needs;
        recorder->needs = needs;
        needs = replaced;
        swap_scripts(rules);
        if (!rule_slots_route(rules, &err) || !session_set_reconfigure(&recorder->sessions, &err))
            note_failure(rules, &err);
        if (!sources_configure(recorder->sources, &recorder->needs, &err) || !rule_slots_route(rules, &err))
            note_failure(rules, &err);
    } else {
        note_failure(rules, &err);
        drop_incoming(rules, true);
    }
    needs_free(&needs);
    uv_timer_start(timer, await_settling, 0, SETTLE_MILLISECONDS);
}

static void count_loaded(struct rule_set *rules)
{
    /* By the timer, since a script must not be closed from within its own callback. */
    if (--rules->outstanding == 0)
        uv_timer_start(&rules->timer, apply, 0, 0);
}

static void on_loaded(void *context, struct script *script, const struct error *failure)
{
    struct rule_set *rules = context;
    for (struct rule_slot *slot = rules->slots; slot < rules->slots + rules->count; slot++)
        if (slot->incoming == script)
            slot->has_loaded = !failure;
    if (failure)
        note_failure(rules, failure);
    count_loaded(rules);
}

static bool can_stay(struct script *script, const struct script_source *source)
{
    struct string_list problems = {0};
    json_t *ignored = json_array();
    script_status(script, ignored, &problems);
    bool is_sound = !problems.count;
    json_decref(ignored);
    string_list_free(&problems);
    return is_sound && strcmp(script_source_of(script)->text, source->text) == 0;
}

static void start_incoming(struct rule_set *rules, const struct script_sources *sources)
{
    struct error err;
    rules->host.loaded = on_loaded;
    rules->outstanding = 1;
    for (size_t i = 0; i < LESSER(rules->count, sources->count); i++) {
        struct rule_slot *slot = &rules->slots[i];
        slot->has_loaded = false;
        if (can_stay(slot->current, &sources->items[i]))
            continue;
        if (script_start(&rules->host, &sources->items[i], &slot->incoming, &err))
            rules->outstanding++;
        else
            note_failure(rules, &err);
    }
    count_loaded(rules);
}

void rule_set_reload(struct rule_set *rules, reload_done *done, void *context)
{
    if (rules->is_reloading || rules->recorder->is_stopping) {
        struct string_list refusal = {0};
        string_list_add(&refusal,
                        rules->is_reloading ? "a reload is already under way; try again" : "the agent is stopping");
        if (done)
            done(context, 0, &refusal);
        else if (refusal.count)
            log_warning("not reloading: %s", refusal.items[0]);
        string_list_free(&refusal);
        return;
    }
    rules->is_reloading = true;
    rules->replaced = 0;
    rules->done = done;
    rules->done_context = context;
    string_list_free(&rules->failures);

    struct error err;
    struct script_sources sources = {0};
    const struct recorder_options *options = rules->recorder->options;
    if (script_sources_read(options->script_names, options->inline_scripts, &sources, &err)) {
        start_incoming(rules, &sources);
    } else {
        note_failure(rules, &err);
        conclude(rules);
    }
    script_sources_free(&sources);
}
