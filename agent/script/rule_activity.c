#include "script/rule_activity.h"
#include "base/array.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "lua/allowance.h"
#include "os/clock.h"
#include "script/description.h"
#include "snapshot/store.h"
#include <float.h>
#include <math.h>
#include <stdlib.h>

#define MOST_EVIDENCE 100
#define ERRORS_LOGGED 8 /* For each rule; later ones are only counted. */

struct tally {
    struct allowance firings;
    uint64_t seen, fired, suppressed, evicted, shed, errors, errors_logged;
    json_t *suppressed_by;
    bool is_suppressed; /* Its latest firing was; only the first of such a run is logged. */
    char *last_error;
};

struct rule_activity {
    struct declaration *declaration;
    struct event_queue *queue;
    struct tally tallies[]; /* As the declaration's rules. */
};

struct rule_activity *rule_activity_create(struct declaration *declaration, struct event_queue *queue)
{
    size_t most = declaration->declared_rule_count + DECLARATION_MAX_EXTRA_RULES;
    struct rule_activity *activity = calloc(1, sizeof *activity + most * sizeof *activity->tallies);
    if (activity)
        *activity = (struct rule_activity){declaration, queue};
    return activity;
}

void rule_activity_free(struct rule_activity *activity)
{
    for (size_t i = 0; activity && i < activity->declaration->rule_count; i++) {
        free(activity->tallies[i].last_error);
        json_decref(activity->tallies[i].suppressed_by);
    }
    free(activity);
}

static void record_error(struct rule_activity *activity, size_t position, uint32_t line, const char *text)
{
    const struct rule *rule = &activity->declaration->rules[position];
    struct tally *tally = &activity->tallies[position];
    char located[SCRIPT_FAULT_CAPACITY];
    script_source_locate(activity->declaration->source, line ? line : rule->line, text, located);
    if (tally->last_error && strcmp(tally->last_error, located) == 0)
        return;
    if (tally->errors_logged++ < ERRORS_LOGGED)
        log_error("%s (in the rule %s)", located, rule->name);
    free(tally->last_error);
    tally->last_error = text_copy(located);
}

bool rule_activity_fail(struct rule_activity *activity, const struct wire_fault *fault, const char *text)
{
    if (fault->rule >= activity->declaration->declared_rule_count)
        return false;
    record_error(activity, fault->rule, fault->line, text);
    return true;
}

static void count_suppressed(struct tally *tally, const char *cause, uint64_t count)
{
    tally->suppressed += count;
    if (!tally->suppressed_by)
        tally->suppressed_by = json_object();
    uint64_t total = (uint64_t)json_integer_value(json_object_get(tally->suppressed_by, cause)) + count;
    json_object_set_new(tally->suppressed_by, cause, json_integer((json_int_t)total));
}

bool rule_activity_count(struct rule_activity *activity, const struct wire_count *count)
{
    const struct declaration *declaration = activity->declaration;
    struct tally *tally = count->index < declaration->declared_rule_count ? &activity->tallies[count->index] : NULL;
    if (count->counter == COUNTER_DELIVERED && count->index < declaration->subscription_count) {
        event_queue_note_delivered(activity->queue, count->index, count->increase);
    } else if (!tally) {
        return count->counter == COUNTER_EVICTED; /* By a recent() in a script with no rule. */
    } else if (count->counter == COUNTER_SEEN) {
        tally->seen += count->increase;
    } else if (count->counter == COUNTER_THROTTLED) {
        count_suppressed(tally, "rate", count->increase);
    } else if (count->counter == COUNTER_EVICTED) {
        if (!tally->evicted)
            log_warning("%s: the rule %s has more keys than fit in triggers.memory, and forgets its oldest",
                        declaration->source->label, declaration->rules[count->index].name);
        tally->evicted += count->increase;
    } else if (count->counter == COUNTER_SHED) {
        tally->shed += count->increase;
        event_queue_note_shed(activity->queue, count->increase);
    } else if (count->counter == COUNTER_ERRORS) {
        tally->errors += count->increase;
    } else {
        return false;
    }
    return true;
}

static json_t *read_evidence(const char *text)
{
    json_t *evidence = json_parse(text, strlen(text), MANIFEST_MAX_MEMORY, NULL);
    bool is_valid = json_is_array(evidence) && json_array_size(evidence) <= MOST_EVIDENCE;
    for (size_t i = 0; is_valid && i < json_array_size(evidence); i++)
        is_valid = json_is_object(json_array_get(evidence, i));
    if (is_valid)
        return evidence;
    json_decref(evidence);
    return json_array();
}

/* The process of the newest event that has one. */
static struct subject find_subject(const json_t *evidence)
{
    struct subject subject = {0};
    for (size_t i = json_array_size(evidence); i-- > 0 && !subject.pid;) {
        const json_t *event = json_array_get(evidence, i);
        subject.pid = (uint32_t)json_count_of(event, "pid");
        text_put(subject.name, sizeof subject.name, subject.pid ? json_text_of(event, "process") : "");
    }
    return subject;
}

/* Options that are refused are an error of the rule's, but the incident is saved all the same. */
static void deliver(struct rule_activity *activity, size_t position, struct firing *firing, const json_t *options)
{
    struct declaration *declaration = activity->declaration;
    struct rule *rule = &declaration->rules[position];
    struct error err;
    if (rule_options_copy(&rule->options, &firing->options) &&
        !declaration_apply_options(declaration, options, &firing->options, &err)) {
        activity->tallies[position].errors++;
        record_error(activity, position, 0, err.message);
        rule_options_free(&firing->options);
        rule_options_copy(&rule->options, &firing->options);
    }
    const char *name = json_string_value(json_object_get(options, "name"));
    rule = name ? declaration_name_rule(declaration, rule, name, &firing->options) : rule;
    firing->rule = rule->name;
    struct tally *tally = &activity->tallies[rule - declaration->rules];
    const char *suppression = declaration->host->fired(declaration->host->context, firing);
    if (suppression)
        count_suppressed(tally, suppression, 1);
    else
        tally->fired++;
    if (suppression && !tally->is_suppressed && !declaration->host->is_replay)
        log_info("%s was suppressed by %s, so nothing is saved for: %s (`flightrec why` counts any more)", rule->name,
                 suppression, firing->reason);
    tally->is_suppressed = suppression != NULL;
    rule_options_free(&firing->options);
}

static uint64_t count_dropped(const struct rule_activity *activity, size_t position)
{
    uint64_t dropped = activity->tallies[position].shed;
    size_t index;
    const json_t *id;
    json_array_foreach (activity->declaration->rules[position].subscriptions, index, id)
        dropped += event_queue_counts(activity->queue, (size_t)json_integer_value(id))->dropped;
    return dropped;
}

/* Rules may share state, so any drop of the script counts; but not against a rule that fired on one event it was given.
 */
static unsigned streams_of(const struct rule_activity *activity, size_t position, const struct firing *firing)
{
    bool is_of_one_event = firing->earliest == firing->time && json_array_size(firing->evidence) == 1;
    return activity->declaration->rules[position].streams |
           (is_of_one_event && !count_dropped(activity, position) ? 0 : DROPS_BIT);
}

bool rule_activity_fire(struct rule_activity *activity, const struct wire_firing *head, const char *reason,
                        const char *options, const char *evidence)
{
    const struct declaration *declaration = activity->declaration;
    if (head->rule >= declaration->declared_rule_count || isnan(head->score))
        return false;
    struct tally *tally = &activity->tallies[head->rule];
    bool is_live = !declaration->host->is_replay;
    if (is_live && !allowance_take(&tally->firings, clock_now(), ALLOWANCE_AGENT_SCALE)) {
        count_suppressed(tally, "rate", 1);
        return true;
    }

    /* A time in the future would put off the snapshot and stretch the rule's limits. */
    int64_t time = is_live ? LESSER(head->time, clock_now()) : head->time;
    struct firing firing = {
        .time = time,
        .earliest = LESSER(head->earliest, time),
        .reason = (char *)reason,
        .topic = head->topic,
        .score = isinf(head->score) ? copysign(DBL_MAX, head->score) : head->score,
        .evidence = read_evidence(evidence),
    };
    firing.subject = find_subject(firing.evidence);
    firing.uncertain =
        head->is_uncertain ||
        event_queue_lost_between(activity->queue, streams_of(activity, head->rule, &firing), firing.earliest, time);
    json_t *given = json_loads(options, 0, NULL);
    deliver(activity, head->rule, &firing, given);
    json_decref(given);
    json_decref(firing.evidence);
    return true;
}

bool rule_activity_record(struct rule_activity *activity, size_t position)
{
    const struct declaration *declaration = activity->declaration;
    const struct rule *rule = position < declaration->declared_rule_count ? &declaration->rules[position] : NULL;
    if (!rule || !rule->extra_duration)
        return false;
    if (declaration->host->record)
        declaration->host->record(declaration->host->context, rule->name, &rule->extra, rule->extra_duration);
    return true;
}

static json_t *rule_status(const struct rule_activity *activity, size_t position)
{
    const struct declaration *declaration = activity->declaration;
    const struct rule *rule = &declaration->rules[position];
    const struct tally *tally = &activity->tallies[position];
    uint64_t seen = tally->seen, dropped = count_dropped(activity, position);
    if (rule->seen_by)
        seen = event_queue_counts(activity->queue, (size_t)(rule->seen_by - declaration->subscriptions))->seen;
    return json_pack("{ss sI sI sI sI sI sI}", "name", rule->name, "seen", (json_int_t)seen, "fired",
                     (json_int_t)tally->fired, "suppressed", (json_int_t)tally->suppressed, "dropped",
                     (json_int_t)dropped, "evicted", (json_int_t)tally->evicted, "errors", (json_int_t)tally->errors);
}

void rule_activity_status(const struct rule_activity *activity, json_t *rules, struct string_list *problems)
{
    for (size_t i = 0; i < activity->declaration->rule_count; i++) {
        const struct tally *tally = &activity->tallies[i];
        if (rules)
            json_array_append_new(rules, rule_status(activity, i));
        if (tally->last_error)
            string_list_addf(problems, "%s. The rule %s has failed %s time(s); fix it and run `flightrec reload`",
                             tally->last_error, activity->declaration->rules[i].name,
                             count_text(GREATER(tally->errors, 1)).text);
    }
}

static void copy_member(json_t *to, const json_t *from, const char *key)
{
    json_t *member = json_object_get(from, key);
    if (member)
        json_object_set(to, key, member);
}

static json_t *explain_rule(const struct rule_activity *activity, size_t position, const json_t *from_worker)
{
    const struct declaration *declaration = activity->declaration;
    const struct tally *tally = &activity->tallies[position];
    json_t *described = position < declaration->declared_rule_count ? description_of_rule(declaration, position) : NULL;
    json_t *object = rule_status(activity, position);
    json_object_set_new(object, "script", json_string(declaration->source->label));
    json_object_set_new(object, "line", json_integer(declaration->rules[position].line));
    json_object_set_new(object, "suppressed_by",
                        tally->suppressed_by ? json_copy(tally->suppressed_by) : json_object());
    copy_member(object, described, "english");
    copy_member(object, described, "active");
    copy_member(object, from_worker, "steps");
    copy_member(object, from_worker, "nearest_miss");
    copy_member(object, from_worker, "hints");
    if (tally->last_error)
        json_object_set_new(object, "last_error", json_string(tally->last_error));
    json_decref(described);
    return object;
}

json_t *rule_activity_explain(const struct rule_activity *activity, const json_t *from_worker)
{
    json_t *rules = json_array();
    for (size_t i = 0; i < activity->declaration->rule_count; i++)
        json_array_append_new(rules, explain_rule(activity, i, json_array_get(from_worker, i)));
    return rules;
}
