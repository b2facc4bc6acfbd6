/* script_set.h: the running agent's scripts: loading them, and replacing them while recording goes on. */
#pragma once
#include "script/router.h"

struct script_set;

/* The callbacks get scripts.context. */
struct script_set_host {
    struct script_host scripts;
    const struct string_list *names, *inline_texts;
    /* Adds what is recorded whatever the rules need, and refuses needs that can never be met here. */
    bool (*complete_needs)(void *context, struct needs *needs, struct error *err);
    /* At a reload: records these from now on, and leaves the former ones in their place. */
    void (*swap_needs)(void *context, struct needs *needs, struct string_list *failures);
    bool (*is_settled)(void *context); /* Whether all that was asked for is being recorded. */
};

/* Loads every script, running the loop meanwhile, and fills in `needs`. */
bool script_set_open(const struct script_set_host *host, struct needs *needs, struct script_set **out,
                     struct error *err);
void script_set_close(struct script_set *set); /* When idle, and after the router is freed. Accepts NULL. */

/* Connects the scripts to the router; their event time starts at `time`. */
bool script_set_begin(struct script_set *set, struct router *router, int64_t time, struct error *err);
void script_set_poll(struct script_set *set);
/* What complete_needs adds has changed: gathers the needs again, and swaps them in. */
void script_set_refresh_needs(struct script_set *set, struct string_list *failures);
void script_set_refuse_reloads(struct script_set *set);
/* Runs the rules up to now and no further. Call it when idle; it is done when the set is idle again. */
void script_set_finish(struct script_set *set);
bool script_set_is_idle(const struct script_set *set);

/* Reads the scripts again. One that is unchanged and sound keeps its state; one that fails to load stays as it was,
 * and is named in `failures`. done, which may be NULL, is called once, possibly at once. */
typedef void reload_done(void *context, size_t replaced, const struct string_list *failures);
void script_set_reload(struct script_set *set, reload_done *done, void *context);

/* Adds what the rule's script may read, or with a NULL rule what any script may. False when out of memory. */
bool script_set_add_read_policy(const struct script_set *set, const char *rule, struct read_policy *policy);
/* NULL and CAUSE_USAGE, with a suggestion, when there is no such rule. */
const struct rule_options *script_set_options(const struct script_set *set, const char *rule, struct error *err);
const struct string_list *script_set_params(const struct script_set *set);
/* Visits the scripts in force, from *position = 0 until NULL. */
struct script *script_set_next(const struct script_set *set, size_t *position);
/* A new array with an object for each rule. */
json_t *script_set_status(const struct script_set *set, bool kernel_is_out_of_reach, struct string_list *problems,
                          struct string_list *notes);
