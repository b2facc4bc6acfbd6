/* rule_slots.h: the rule set's state, for rule_set.c and rule_reload.c. */
#pragma once
#include "recorder/rule_set.h"
#include "recorder/script_sources.h"

/* One SCRIPT argument or -e text, through its reloads. */
struct rule_slot {
    struct rule_set *rules;
    struct script *current;
    struct script *incoming; /* Loading. */
    struct script *outgoing; /* Finishing the events from before the reload. */
    bool has_loaded;
};

struct rule_set {
    uv_timer_t timer;
    struct recorder *recorder;
    struct script_host host;
    struct rule_slot *slots;
    size_t count;
    size_t outstanding; /* Scripts that are loading or finishing. */

    bool is_reloading;
    size_t replaced;
    struct string_list failures; /* Of the latest reload. */
    reload_done *done;
    void *done_context;
};

/* The needs of the settings and of each slot's incoming or else current script, checked against the platform. */
bool rule_slots_gather_needs(const struct rule_set *rules, struct needs *out, struct error *err);
/* Gives the router the current and outgoing scripts. */
bool rule_slots_route(struct rule_set *rules, struct error *err);
