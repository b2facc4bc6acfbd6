/* What a worker sends. It runs other people's code, so each message is checked, and a bad one ends the worker. */
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "os/clock.h"
#include "recorder/script_state.h"
#include <float.h>
#include <math.h>
#include <stdlib.h>

#define MOST_EVIDENCE 100
#define ERRORS_LOGGED 8 /* For each rule; later ones are only counted. */
/* A worker keeps to its allowance in event time. In the agent's time it may be catching up, so it gets more. */
#define ALLOWANCE_SCALE 4

static const char *read_text(struct cursor *body)
{
    const char *text = cursor_text(body);
    size_t size = strlen(text);
    return !body->failed && size <= WIRE_MAX_TEXT && utf8_valid_prefix(text, size) == size ? text : NULL;
}

static json_t *read_document(const struct cursor *body)
{
    return json_loadb((const char *)body->at, cursor_left(body), 0, NULL);
}

static bool on_loaded(struct script *script, struct cursor *body)
{
    json_t *declaration = script->run.is_loaded ? NULL : read_document(body);
    if (!declaration)
        return false;
    script->run.is_loaded = true;
    if (script->declaration) {
        bool is_same = json_equal(declaration, script->declaration);
        json_decref(declaration);
        if (!is_same)
            script_fail(script, 0, "the script declared other rules when it was loaded again");
        return true;
    }
    struct error err;
    uint32_t line = 0;
    if (script_declare(script, declaration, &line, &err))
        script->host->loaded(script->host->context, script, NULL);
    else
        script_fail(script, line, "%s", err.message);
    return true;
}

static void record_error(struct script *script, struct script_rule *rule, uint32_t line, const char *text)
{
    char located[SCRIPT_FAULT_CAPACITY];
    script_locate(script, line ? line : rule->line, text, located);
    if (rule->last_error && strcmp(rule->last_error, located) == 0)
        return;
    if (rule->errors_logged++ < ERRORS_LOGGED)
        log_error("%s (in the rule %s)", located, rule->name);
    free(rule->last_error);
    rule->last_error = text_copy(located);
}

static bool on_fault(struct script *script, struct cursor *body)
{
    struct wire_fault fault;
    const char *text = wire_read(body, &fault, sizeof fault) ? read_text(body) : NULL;
    if (!text)
        return false;
    struct script_rule *rule = fault.rule < script->declared_rule_count ? &script->rules[fault.rule] : NULL;
    if (fault.is_fatal)
        script_fail(script, fault.line || !rule ? fault.line : rule->line, "%s", text);
    else if (rule)
        record_error(script, rule, fault.line, text);
    return fault.is_fatal || rule;
}

static void count_suppressed(struct script_rule *rule, const char *cause, uint64_t count)
{
    rule->suppressed += count;
    if (!rule->suppressed_by)
        rule->suppressed_by = json_object();
    uint64_t total = (uint64_t)json_integer_value(json_object_get(rule->suppressed_by, cause)) + count;
    json_object_set_new(rule->suppressed_by, cause, json_integer((json_int_t)total));
}

static void count_evicted(const struct script *script, struct script_rule *rule, uint64_t count)
{
    if (!rule->evicted)
        log_warning("%s: the rule %s has more keys than fit in triggers.memory, and forgets its oldest",
                    script->source.label, rule->name);
    rule->evicted += count;
}

static bool apply_count(struct script *script, const struct wire_count *count)
{
    struct script_rule *rule = count->index < script->declared_rule_count ? &script->rules[count->index] : NULL;
    if (count->counter == COUNTER_DELIVERED && count->index < script->subscription_count) {
        uint64_t *in_flight = &script->subscriptions[count->index].in_flight;
        *in_flight -= LESSER(*in_flight, count->increase);
    } else if (count->counter == COUNTER_NOTES_LEFT_OUT) {
        script->notes_left_out += count->increase;
    } else if (!rule) {
        return count->counter == COUNTER_EVICTED; /* By a recent() in a script with no rule. */
    } else if (count->counter == COUNTER_SEEN) {
        rule->seen += count->increase;
    } else if (count->counter == COUNTER_THROTTLED) {
        count_suppressed(rule, "rate", count->increase);
    } else if (count->counter == COUNTER_EVICTED) {
        count_evicted(script, rule, count->increase);
    } else if (count->counter == COUNTER_ERRORS) {
        rule->errors += count->increase;
    } else {
        return false;
    }
    return true;
}

static bool on_state(struct script *script, struct cursor *body)
{
    struct script_run *run = &script->run;
    struct wire_state state;
    if (!wire_read(body, &state, sizeof state) || state.serial > run->progress.serial ||
        state.bytes_done > run->bytes_sent || state.events_done > run->events_sent)
        return false;
    run->state = state;
    for (struct wire_count count; cursor_left(body) > 0;)
        if (!wire_read(body, &count, sizeof count) || (run->is_loaded && !apply_count(script, &count)))
            return false;
    return true;
}

/* A handler may name its snapshots. Past the limit they keep the rule's name, so names cannot defeat the limits. */
static struct script_rule *rule_named(struct script *script, struct script_rule *rule, const char *name,
                                      const struct rule_options *options)
{
    struct script_rule *named = name ? script_find_rule(script, name) : rule;
    if (named || !script_is_rule_name(name) ||
        script->rule_count == script->declared_rule_count + SCRIPT_MAX_EXTRA_RULES)
        return named ? named : rule;
    named = &script->rules[script->rule_count];
    *named = (struct script_rule){.name = text_copy(name), .is_named = true, .line = rule->line};
    if (named->name && script_options_copy(options, &named->options)) {
        script->rule_count++;
        return named;
    }
    free(named->name);
    script_options_free(&named->options);
    return rule;
}

static json_t *read_evidence(const char *text)
{
    json_t *evidence = json_loads(text, JSON_ALLOW_NUL, NULL);
    bool is_valid = json_is_array(evidence) && json_array_size(evidence) <= MOST_EVIDENCE;
    for (size_t i = 0; is_valid && i < json_array_size(evidence); i++)
        is_valid = json_is_object(json_array_get(evidence, i));
    if (is_valid)
        return evidence;
    json_decref(evidence);
    return json_array();
}

/* Options that are refused are an error of the rule's, but the incident is saved all the same. */
static void deliver(struct script *script, struct script_rule *rule, struct firing *firing, const json_t *options)
{
    struct error err;
    if (script_options_copy(&rule->options, &firing->options) &&
        !script_apply_options(script, options, &firing->options, &err)) {
        rule->errors++;
        record_error(script, rule, 0, err.message);
        script_options_free(&firing->options);
        script_options_copy(&rule->options, &firing->options);
    }
    rule = rule_named(script, rule, json_string_value(json_object_get(options, "name")), &firing->options);
    firing->rule = rule->name;
    const char *suppression = script->host->fired(script->host->context, script, firing);
    if (suppression)
        count_suppressed(rule, suppression, 1);
    else
        rule->fired++;
    if (suppression && !rule->is_suppressed && !script->host->is_replay)
        log_info("%s was suppressed by %s, so nothing is saved for: %s (`flightrec why` counts any more)", rule->name,
                 suppression, firing->reason);
    rule->is_suppressed = suppression != NULL;
    script_options_free(&firing->options);
}

static bool on_firing(struct script *script, struct cursor *body)
{
    struct wire_firing head;
    const char *reason = wire_read(body, &head, sizeof head) ? read_text(body) : NULL;
    const char *options_text = cursor_text(body), *evidence_text = cursor_text(body);
    if (!reason || body->failed || head.rule >= script->declared_rule_count || isnan(head.score))
        return false;
    struct script_rule *rule = &script->rules[head.rule];
    bool is_live = !script->host->is_replay;
    if (is_live && !allowance_take(&rule->firings, clock_now(), ALLOWANCE_SCALE)) {
        count_suppressed(rule, "rate", 1);
        return true;
    }

    /* A time in the future would put off the snapshot and stretch the rule's limits. */
    int64_t time = is_live ? LESSER(head.time, clock_now()) : head.time;
    struct firing firing = {
        .time = time,
        .earliest = LESSER(head.earliest, time),
        .reason = (char *)reason,
        .score = isinf(head.score) ? copysign(DBL_MAX, head.score) : head.score,
        .evidence = read_evidence(evidence_text),
    };
    firing.uncertain = head.is_uncertain || script_lost_between(script, rule->streams, firing.earliest, time);
    json_t *options = json_loads(options_text, 0, NULL);
    deliver(script, rule, &firing, options);
    json_decref(options);
    json_decref(firing.evidence);
    return true;
}

static bool on_note(struct script *script, struct cursor *body)
{
    const char *text = read_text(body);
    if (text && (script->host->is_replay || allowance_take(&script->notes, clock_now(), ALLOWANCE_SCALE)))
        script->host->noted(script->host->context, script, text);
    else
        script->notes_left_out++;
    return text != NULL;
}

static bool on_explained(struct script *script, struct cursor *body)
{
    if (script->run.unwanted_answers > 0) {
        script->run.unwanted_answers--;
        return true;
    }
    json_t *rules = script->questions ? read_document(body) : NULL;
    if (!rules)
        return false;
    script_answer_question(script, rules);
    json_decref(rules);
    return true;
}

static bool handle(struct script *script, struct wire_message *message)
{
    bool is_running = script->run.is_loaded && script->has_begun;
    switch (message->type) {
    case WIRE_LOADED:
        return on_loaded(script, &message->body);
    case WIRE_FAULT:
        return on_fault(script, &message->body);
    case WIRE_STATE:
        return on_state(script, &message->body);
    case WIRE_FIRING:
        return is_running && on_firing(script, &message->body);
    case WIRE_NOTE:
        return is_running && on_note(script, &message->body);
    case WIRE_EXPLAINED:
        return on_explained(script, &message->body);
    default:
        return false;
    }
}

void script_receive(struct script *script)
{
    uint32_t generation = script->generation;
    struct cursor stream = cursor_over(script->incoming.data, script->incoming.size);
    struct wire_message message;
    enum wire_result result;
    while ((result = wire_next(&stream, &message)) != WIRE_INCOMPLETE) {
        /* Only a state is a sign of life: a script that notes in an endless loop is still hung. */
        if (result == WIRE_MESSAGE && message.type == WIRE_STATE)
            script->run.silence = 0;
        if (result == WIRE_OVERSIZED || !handle(script, &message)) {
            script_fail(script, 0, "the worker sent a message that is malformed or too large, and was killed");
            return;
        }
        if (script->generation != generation || script->is_closed)
            return;
    }
    buffer_consume(&script->incoming, script->incoming.size - cursor_left(&stream));
    script_tend(script);
}
