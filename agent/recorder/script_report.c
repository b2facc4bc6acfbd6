/* A script's part in `status` and `why`. */
#include "base/array.h"
#include "base/json.h"
#include "os/clock.h"
#include "recorder/script_state.h"
#include <stdlib.h>

#define LARGEST_QUESTION ((size_t)1 << 20)

static uint64_t count_dropped(const struct script *script, const struct script_rule *rule)
{
    uint64_t dropped = 0;
    size_t index;
    const json_t *id;
    json_array_foreach (rule->subscriptions, index, id)
        dropped += script->subscriptions[json_integer_value(id)].dropped;
    return dropped;
}

static json_t *rule_status(const struct script *script, const struct script_rule *rule)
{
    return json_pack("{ss sI sI sI sI sI sI}", "name", rule->name, "seen",
                     (json_int_t)(rule->seen_by ? rule->seen_by->seen : rule->seen), "fired", (json_int_t)rule->fired,
                     "suppressed", (json_int_t)rule->suppressed, "dropped", (json_int_t)count_dropped(script, rule),
                     "evicted", (json_int_t)rule->evicted, "errors", (json_int_t)rule->errors);
}

static void add_problems(const struct script *script, struct string_list *problems)
{
    const char *label = script->source.label;
    if (script->failures)
        string_list_addf(problems, "%s. The script has stopped %s time(s) and %s; fix it and run `flightrec reload`",
                         script->last_failure, count_text(script->failures).text,
                         script->run.link ? "was restarted" : "is not running");
    if (script->events_dropped)
        string_list_addf(problems,
                         "%s missed %s event(s), which are still recorded; narrow its sources with a match table",
                         label, count_text(script->events_dropped).text);
    if (script->notes_left_out)
        string_list_addf(problems, "%s writes notes too fast, and %s were left out; note less often", label,
                         count_text(script->notes_left_out).text);
}

void script_status(struct script *script, json_t *rules, struct string_list *problems)
{
    for (size_t i = 0; i < script->rule_count; i++) {
        const struct script_rule *rule = &script->rules[i];
        json_array_append_new(rules, rule_status(script, rule));
        if (rule->last_error)
            string_list_addf(problems, "%s. The rule %s has failed %s time(s); fix it and run `flightrec reload`",
                             rule->last_error, rule->name, count_text(GREATER(rule->errors, 1)).text);
    }
    add_problems(script, problems);
}

bool script_has_faults(const struct script *script)
{
    for (size_t i = 0; i < script->rule_count; i++)
        if (script->rules[i].last_error)
            return true;
    return script->failures > 0;
}

static void copy_member(json_t *to, const json_t *from, const char *key)
{
    json_t *member = json_object_get(from, key);
    if (member)
        json_object_set(to, key, member);
}

static json_t *explain_rule(const struct script *script, size_t position, const json_t *from_worker)
{
    const struct script_rule *rule = &script->rules[position];
    const json_t *described = json_array_get(json_object_get(script->description, "rules"), position);
    json_t *object = rule_status(script, rule);
    json_object_set_new(object, "script", json_string(script->source.label));
    json_object_set_new(object, "line", json_integer(rule->line));
    json_object_set_new(object, "suppressed_by", rule->suppressed_by ? json_copy(rule->suppressed_by) : json_object());
    copy_member(object, described, "english");
    copy_member(object, described, "active");
    copy_member(object, json_array_get(from_worker, position), "steps");
    copy_member(object, json_array_get(from_worker, position), "nearest_miss");
    copy_member(object, json_array_get(from_worker, position), "hints");
    if (rule->last_error)
        json_object_set_new(object, "last_error", json_string(rule->last_error));
    if (script->failures)
        json_object_set_new(object, "last_failure", json_string(script->last_failure));
    return object;
}

static json_t *explain_rules(const struct script *script, const json_t *from_worker)
{
    json_t *rules = json_array();
    for (size_t i = 0; i < script->rule_count; i++)
        json_array_append_new(rules, explain_rule(script, i, from_worker));
    return rules;
}

void script_answer_question(struct script *script, const json_t *from_worker)
{
    struct script_question question = *script->questions;
    free(script->questions);
    script->questions = question.next;
    question.done(question.context, explain_rules(script, from_worker));
}

static void send_question(struct script *script, const json_t *catalog)
{
    json_t *counts = json_array();
    for (size_t i = 0; i < script->subscription_count; i++) {
        const struct script_subscription *subscription = &script->subscriptions[i];
        json_array_append_new(counts, json_pack("{sI ss*}", "seen", (json_int_t)subscription->seen, "miss",
                                                subscription->miss[0] ? subscription->miss : NULL));
    }
    struct buffer *out = &script->outgoing;
    size_t start = wire_begin(out, WIRE_EXPLAIN);
    buffer_append_text(out, "{\"subscriptions\":");
    json_append_compact(out, counts);
    buffer_append_text(out, ",\"catalog\":[");
    for (size_t i = 0; i < json_array_size(catalog) && out->size - start < LARGEST_QUESTION; i++) {
        buffer_append_text(out, i ? "," : "");
        json_append_compact(out, json_array_get(catalog, i));
    }
    buffer_append_text(out, "]}");
    script_end_message(script, start);
    json_decref(counts);
}

void script_explain(struct script *script, const json_t *catalog, void (*done)(void *context, json_t *rules),
                    void *context)
{
    bool can_ask = script->run.link && script->outgoing.size <= script->queue_limit;
    struct script_question *question = can_ask ? malloc(sizeof *question) : NULL;
    if (!question) {
        done(context, explain_rules(script, NULL));
        return;
    }
    *question = (struct script_question){NULL, clock_now(), done, context};
    struct script_question **end = &script->questions;
    while (*end)
        end = &(*end)->next;
    *end = question;

    script_poll(script); /* What is already due is counted in the answer. */
    if (!script->run.link || !script->questions)
        return;
    send_question(script, catalog);
    script_link_flush(script);
}
