/* deliveries.h: what the hooks with a url or an upload still owe. Each hook has a queue, which is tried again after
 * each failure, ever less often. Use from the loop's thread. */
#pragma once
#include "config/settings.h"
#include "network/network.h"

struct deliveries;

/* Told of one hook's end, or of a delivery's first attempt. `failure` is NULL when it succeeded. */
struct hook_listener {
    void (*ended)(void *context, const char *hook, const char *failure);
    void *context;
};

/* Takes up what the outbox holds, and blocks for that. On failure too, the caller closes *out. */
bool deliveries_open(uv_loop_t *loop, const struct settings *settings, struct network *network, struct deliveries **out,
                     struct error *err);
void deliveries_close(struct deliveries *deliveries); /* Accepts NULL. The loop must run on to free it. */

/* Adds one of `owed`, which is as in outbox.h. The listener, if it has a function, is called exactly once. */
void deliveries_add(struct deliveries *deliveries, const char *snapshot_id, const json_t *owed, size_t index,
                    struct hook_listener listener);
/* For the agent's end: each queue is tried at once, and then until its hook's grace is over or it has failed again and
 * again. What is left stays in the outbox. */
void deliveries_hurry(struct deliveries *deliveries);
bool deliveries_are_idle(const struct deliveries *deliveries);
/* A new array of {"hook", "waiting", "delivered", "given_up", "failure"}. */
json_t *deliveries_status(const struct deliveries *deliveries, struct string_list *problems);
