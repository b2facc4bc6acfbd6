/* rule_activity.h: what a script's rules do: their firings on the way to the host, their errors, and the counts that
 * `status` and `why` show. */
#pragma once
#include "script/event_queue.h"

struct rule_activity;

struct rule_activity *rule_activity_create(struct declaration *declaration, struct event_queue *queue); /* Or NULL. */
void rule_activity_free(struct rule_activity *activity); /* Accepts NULL. */

/* Each of these takes what the worker sent, and returns false when that is malformed. */
bool rule_activity_fire(struct rule_activity *activity, const struct wire_firing *head, const char *reason,
                        const char *options, const char *evidence);
bool rule_activity_record(struct rule_activity *activity, size_t position);
bool rule_activity_count(struct rule_activity *activity, const struct wire_count *count);
bool rule_activity_fail(struct rule_activity *activity, const struct wire_fault *fault, const char *text);

/* Appends an object for each rule, unless `rules` is NULL, and a sentence for each that has failed. */
void rule_activity_status(const struct rule_activity *activity, json_t *rules, struct string_list *problems);
/* A new array for `why`, with what the worker said of each rule; that may be NULL. */
json_t *rule_activity_explain(const struct rule_activity *activity, const json_t *from_worker);
