/* crash.h: what a dead agent left: its sessions' history and its journal. The folder is locked, and calls block. */
#pragma once
#include "session/session_set.h"
#include "snapshot/store.h"

/* A zeroed one is none. */
struct crash {
    struct session_plan plan; /* Its `aside` says where. */
    const struct session_type *types[MAX_SESSIONS];
    size_t count;
    json_t *entries;            /* The journal's, without those that have their snapshot. */
    struct error journal_fault; /* Why it could not be read. */
    uint64_t bytes;             /* Of one that is set aside: an upper bound on its snapshot. */
};

/* On failure too, the caller frees *out. CAUSE_TOO_NEW for what must not be touched. */
bool crash_find(const struct session_plan *plan, unsigned aside, const struct store *store, struct crash *out,
                struct error *err);
bool crash_exists(const struct crash *crash);
/* These two log what fails. */
void crash_discard(const struct crash *crash);
void crash_set_aside(const struct crash *crash, unsigned aside);
void crash_free(struct crash *crash); /* Leaves it zeroed. */

/* Removes the journal in the plan's place. */
bool crash_discard_journal(const struct session_plan *plan, struct error *err);
