/* hooks.h: the programs that run after a snapshot: without a shell, one at a time, each within its timeout. */
#pragma once
#include "config/settings.h"
#include <uv.h>

struct hooks;

struct hook_occasion {
    const char *snapshot, *rule, *reason;
};

/* Told of one hook's end. `failure` is NULL when it succeeded. */
struct hook_listener {
    void (*ended)(void *context, const char *hook, const char *failure);
    void *context;
};

struct hooks *hooks_create(uv_loop_t *loop, const struct settings *settings); /* NULL when out of memory. */
void hooks_close(struct hooks *hooks);                                        /* Only when idle. Accepts NULL. */

/* The listener, if it has a function, is called exactly once, possibly at once. */
void hooks_run(struct hooks *hooks, const char *name, const struct hook_occasion *occasion,
               struct hook_listener listener);
bool hooks_are_idle(const struct hooks *hooks);
/* Names each hook whose latest run failed. */
void hooks_status(const struct hooks *hooks, struct string_list *problems);
