/* hooks.h: the programs that run after a snapshot: without a shell, one at a time, each within its timeout. */
#pragma once
#include "incident/deliveries.h"
#include "incident/draft.h"

struct hooks;

enum hook_choice { HOOKS_COMMANDS, HOOKS_DELIVERIES };

/* A snapshot's hooks of one sort, as a new array of {"hook", "firing"}. Each runs once, for the first firing that asks
 * for it. Another host's request gets only the uploads. Any thread may call it. */
json_t *hooks_list(const struct settings *settings, const struct draft *draft, enum hook_choice choice);

struct hooks *hooks_create(uv_loop_t *loop, const struct settings *settings); /* NULL when out of memory. */
void hooks_close(struct hooks *hooks);                                        /* Only when idle. Accepts NULL. */

/* Runs one of the listed commands. The listener, if it has a function, is called exactly once, possibly at once. */
void hooks_run(struct hooks *hooks, const struct draft *draft, const json_t *listed, struct hook_listener listener);
bool hooks_are_idle(const struct hooks *hooks);
/* Names each hook whose latest run failed. */
void hooks_status(const struct hooks *hooks, struct string_list *problems);
