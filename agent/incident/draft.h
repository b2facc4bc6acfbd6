/* draft.h: what is known of one snapshot in the making. Its incident owns it, and its collectors add to it. */
#pragma once
#include "snapshot/store.h"

struct crash;

struct draft {
    struct incident_id id;
    enum snapshot_kind kind;
    const struct crash *crash; /* What a recovered one is made from, else NULL. */

    struct firing *firings;
    size_t firing_count, firing_capacity;
    uint64_t firings_left_out, evidence_left_out, evidence_memory;

    json_t *owed; /* Its deliveries, as in outbox.h, once it is committed. */

    uint64_t bytes; /* An upper bound, as of the first firing. */
    char *folder;   /* Unfinished until the commit, and NULL after a failure. */
    int64_t pinned_at;
    int64_t end; /* 0 until collecting begins. */
    struct coverage coverage[SESSION_KIND_COUNT];
    struct string_list warnings; /* Sentences. */
    struct error error;          /* Why there will be no snapshot. */
    uint64_t free_bytes;         /* On the disk, after that failure. */
};

/* Copies it. Past a limit it is only counted, or listed without its evidence. False when out of memory. */
bool draft_add_firing(struct draft *draft, const struct firing *firing);
/* Adds the warnings that follow from its coverage and firings. */
void draft_review(struct draft *draft);
void draft_free(struct draft *draft); /* Its content. */
