/* incidents.h: decides what becomes of each request for a snapshot, and whose turn it is. The order is: pin, journal,
 * charge the limits, collect, commit, hooks. Recording goes on throughout. Use from the loop's thread. */
#pragma once
#include "incident/collector.h"
#include "network/fleet.h"

struct incidents;

/* Someone who waits for one snapshot. */
struct snapshot_waiter {
    /* Called once, with the folder or with why there is none. Hooks that failed are named only for a test. */
    void (*done)(void *context, const char *folder, const struct string_list *failed_hooks,
                 const struct error *failure);
    void *context;
};

/* Opens the store, loads the limits and saves what a dead agent left. It blocks. The folder is locked, and no session
 * is open yet. On failure too, the caller closes *out. */
bool incidents_open(const struct collector_host *host, bool is_dry_run, struct incidents **out, struct error *err);
/* When idle or stuck. Accepts NULL. The loop must run on to free it. */
void incidents_close(struct incidents *incidents);

/* A rule's firing. Returns NULL when a snapshot will be saved, else the word for why not. */
const char *incidents_fire(struct incidents *incidents, const struct firing *firing);
/* A manual or test snapshot, outside any limit. When this fails, the waiter is not called. */
bool incidents_request(struct incidents *incidents, enum snapshot_kind kind, const struct firing *firing,
                       struct snapshot_waiter waiter, struct error *err);

/* For the agent's end: from now on, a snapshot whose `after` would end later than `cutoff` is saved at once. */
void incidents_hurry(struct incidents *incidents, int64_t cutoff);
bool incidents_are_idle(const struct incidents *incidents);
/* When all that is left waits for a disk that has long been silent, gives that up and returns true. The journal and
 * the sessions' history then serve the next start. */
bool incidents_abandon_if_stuck(struct incidents *incidents);
/* Or deliveries, or a group that it has yet to leave. */
bool incidents_have_hooks_running(const struct incidents *incidents);
uint64_t incidents_failures(const struct incidents *incidents);

/* Looks at the disk for incidents_status, and calls `done`, which may be NULL, within a second. */
void incidents_check_disk(struct incidents *incidents, void (*done)(void *context), void *context);
/* A new object: {"saved", "failed", "pending", "latest"}. */
json_t *incidents_status(struct incidents *incidents, struct string_list *problems, struct string_list *notes);
json_t *incidents_deliveries(const struct incidents *incidents,
                             struct string_list *problems); /* As deliveries_status. */
/* NULL unless the agent is in a group. The recorder starts it, and has it leave. Accepts NULL. */
struct fleet *incidents_fleet(const struct incidents *incidents);
uint32_t incidents_network_pid(const struct incidents *incidents); /* 0 while there is no network process. */
