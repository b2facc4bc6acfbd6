/* poller.h: looks at something at a fixed period, as a task, so that a log on a dead network share or a slow counter
 * stalls nothing else. */
#pragma once
#include "base/string_list.h"
#include <stdint.h>
#include <uv.h>

/* What is polled. It is the first member of its owner. No two of these functions ever run at once. */
struct probe {
    int64_t period;
    void (*prepare)(struct probe *probe); /* On the loop; may be NULL. */
    void (*collect)(struct probe *probe); /* On a task's thread; may block. */
    /* On the loop: publishes what was collected, and adds a sentence for whatever is wrong now. */
    void (*deliver)(struct probe *probe, struct string_list *problems, struct string_list *notes);
    void (*free)(struct probe *probe); /* On any thread. */
};

struct poller;

/* Takes the probe, on failure too. */
bool poller_start(uv_loop_t *loop, const char *name, struct probe *probe, struct poller **out, struct error *err);
/* Whether its first round is over, so that all that happens later is seen; or has had a few seconds. */
bool poller_is_settled(const struct poller *poller);
void poller_await_settling(struct poller *poller); /* Blocks until that round is over or has had its time. */
/* Nothing more is delivered, but `collect` may still be running, and so uses only what the probe owns. The loop must
 * run on to free it. */
void poller_stop(struct poller *poller);

/* No rule reads what it polls, so what goes wrong is a note and not a problem. */
void poller_set_optional(struct poller *poller, bool is_optional);
const char *poller_name(const struct poller *poller);
void poller_report(const struct poller *poller, struct string_list *problems, struct string_list *notes);
