/* catalog.h: what retention needs to know of each finished snapshot. A zeroed catalog is empty. */
#pragma once
#include "snapshot/store.h"

/* One rule's interest in a snapshot. A snapshot that several rules fired into has several. */
struct claim {
    uint64_t rule;  /* A hash of its name. */
    uint32_t worst; /* n for :worst(n), else 0. */
    double score;
};

struct catalog_entry {
    char *id;
    struct incident_id incident;
    uint64_t sequence, bytes;
    uint64_t stamp; /* Changes when its folder or manifest does. */
    enum snapshot_kind kind;
    bool is_unreadable; /* Damaged, or from a newer release. It takes up room and is never removed. */
    bool is_owed;       /* It waits for delivery. Set by outbox_mark. */
    struct claim *claims;
    size_t claim_count;
    bool gives_way; /* Set by retention. */
};

struct catalog {
    struct catalog_entry *entries; /* Oldest first. */
    size_t count, capacity;
};

/* Brings it in line with the folder of snapshots, which people and hooks change too. Only what changed is read. */
bool catalog_refresh(struct catalog *catalog, const char *folder, struct error *err);
/* Adds an entry at the end. `manifest` is NULL for one that cannot be read. False when out of memory. */
bool catalog_add(struct catalog *catalog, const char *id, const json_t *manifest, uint64_t bytes);
void catalog_remove_last(struct catalog *catalog);
void catalog_free(struct catalog *catalog);
