/* rule_set.h: the running agent's scripts: loading and reloading them, and passing on what they ask for. */
#pragma once
#include "recorder/snapshot_extras.h"
#include "recorder/state.h"

/* Loads every script, running the loop meanwhile, and sets the recorder's needs. It starts no session. */
bool rule_set_open(struct recorder *recorder, struct rule_set **out, struct error *err);
/* After the router is freed. Accepts NULL. */
void rule_set_close(struct rule_set *rules);

/* Connects the scripts to the router; their event time starts at recorder->started. */
bool rule_set_begin(struct rule_set *rules, struct error *err);
void rule_set_poll(struct rule_set *rules);
/* Runs the rules up to now and no further. rule_set_is_idle tells when that is done. Call it only when idle. */
void rule_set_finish(struct rule_set *rules);
bool rule_set_is_idle(const struct rule_set *rules);

/* Reads the scripts again. One that is unchanged and sound keeps its state; one that fails to load stays as it was,
 * and is named in `failures`. done, which may be NULL, is called once, possibly at once. */
typedef void reload_done(void *context, size_t replaced, const struct string_list *failures);
void rule_set_reload(struct rule_set *rules, reload_done *done, void *context);

/* With a NULL rule: whether any script may read the file. */
bool rule_set_may_read(const struct rule_set *rules, const char *rule, const char *path);
/* NULL and CAUSE_USAGE, with a suggestion, when there is no such rule. */
const struct rule_options *rule_set_options(const struct rule_set *rules, const char *rule, struct error *err);
void rule_set_add_to_extras(const struct rule_set *rules, struct snapshot_extras *extras);
/* Visits the scripts in force, from *position = 0 until NULL. */
struct script *rule_set_next(const struct rule_set *rules, size_t *position);
/* A new array with an object for each rule. */
json_t *rule_set_status(const struct rule_set *rules, struct string_list *problems);
