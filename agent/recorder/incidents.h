/* incidents.h: the steps from a firing to a finished snapshot: limits, pinning the past, waiting `after`, saving the
 * sessions, committing and hooks. Recording goes on throughout, and the disk is touched from other threads only. */
#pragma once
#include "recorder/state.h"
#include "snapshot/store.h"

/* Someone who waits for one snapshot. */
struct snapshot_waiter {
    /* Called once, with the folder or with why there is none. Hooks that failed are named only for a test. */
    void (*done)(void *context, const char *folder, const struct string_list *failed_hooks,
                 const struct error *failure);
    void *context;
};

/* Opens the store and loads the saved limits. The folder is locked. */
bool incidents_open(struct recorder *recorder, struct incidents **out, struct error *err);
void incidents_close(struct incidents *incidents); /* Only when idle. Accepts NULL. */

/* Saves what a dead agent left, before any session is opened. It blocks. What cannot be saved now is set aside
 * and saved later. Fails when it must not be overwritten. */
bool incidents_recover(struct incidents *incidents, struct error *err);
/* A rule's firing. Returns NULL when a snapshot will be saved, else the word for why not. */
const char *incidents_fire(struct incidents *incidents, const struct firing *firing);
/* A manual or test snapshot, outside any limit. When this fails, the waiter is not called. */
bool incidents_request(struct incidents *incidents, enum snapshot_kind kind, const struct firing *firing,
                       struct snapshot_waiter waiter, struct error *err);
/* From now on, a snapshot whose `after` would end later than `cutoff` is saved at once. */
void incidents_hurry(struct incidents *incidents, int64_t cutoff);
bool incidents_are_idle(const struct incidents *incidents);
uint64_t incidents_failures(const struct incidents *incidents);
/* A new object: {"saved", "failed", "pending", "latest"}. */
json_t *incidents_status(struct incidents *incidents, struct string_list *problems, struct string_list *notes);
