/* store.h: the folder of snapshots: writing one whole or not at all, and keeping within the disk's limits.
 * Calls block. store_begin may run on any threads while store_commit or store_abandon runs on another. */
#pragma once
#include "config/settings.h"
#include "event/coverage.h"
#include "snapshot/firing.h"

#define SNAPSHOT_FORMAT 1
#define SNAPSHOT_FOLDER "snapshots"
#define SNAPSHOT_MANIFEST "snapshot.json"
#define MANIFEST_MAX_SIZE (64 * MEGABYTE)
/* By json_memory_for, which is more than the size of the text. */
#define MANIFEST_MAX_MEMORY (128 * MEGABYTE)
#define MANIFEST_EVIDENCE_MEMORY (48 * MEGABYTE)
/* Beside the logs, which lie at the top. Nothing in these is read as a log. */
#define SNAPSHOT_SETTINGS "settings.ini"
#define SNAPSHOT_SCRIPTS "scripts"
#define SNAPSHOT_ATTACHMENTS "attachments"
#define SNAPSHOT_DUMPS "dumps"
#define SNAPSHOT_OUTPUT "output"
#define SNAPSHOT_RECOVERED_RULE "recovered"
#define SNAPSHOT_FLEET_RULE "fleet"

enum snapshot_kind { SNAPSHOT_TRIGGER, SNAPSHOT_MANUAL, SNAPSHOT_TEST, SNAPSHOT_RECOVERED, SNAPSHOT_FLEET };

const char *snapshot_kind_name(enum snapshot_kind kind);

/* 32 hexadecimal digits. */
struct incident_id {
    char text[33];
};

struct incident_id incident_id_from(const void *sixteen_bytes);
bool incident_id_make(struct incident_id *out); /* At random. */
bool incident_id_parse(const char *text, struct incident_id *out);

/* What a part's files can tell about the traced application. */
enum sensitivity {
    SENSITIVITY_SETTINGS, /* The agent's own settings and scripts, which may hold a hook's secret. */
    SENSITIVITY_EVENTS,   /* Events and stacks: names, paths, messages and command lines. */
    SENSITIVITY_TEXT,     /* Files and output of any content. */
    SENSITIVITY_MEMORY,   /* A process's memory. It cannot be cleaned. */
};

/* One kind of content in a snapshot. */
struct snapshot_part {
    const char *name;
    enum sensitivity sensitivity;
    const char *const *file_globs; /* NULL-ended. A file belongs to the first part that matches it. */
    const char *failure;           /* Why some or all of it is missing, or NULL. */
};

struct snapshot_summary {
    struct incident_id incident;
    const struct snapshot_part *parts;
    size_t part_count;
    enum snapshot_kind kind;
    int64_t end;
    const struct firing *firings; /* The first names the snapshot. There is at least one. */
    size_t firing_count;
    struct coverage coverage[SESSION_KIND_COUNT];
    const struct string_list *warnings;
    int64_t pinned_at;  /* Or 0. */
    const json_t *owed; /* As in outbox.h, or NULL. */
};

struct store;

/* Removes unfinished snapshots. The caller holds the folder's lock; the settings outlive the store. */
bool store_open(const struct settings *settings, struct store **out, struct error *err);
void store_close(struct store *store); /* Accepts NULL. */
/* For a caller that holds the lock and opens no store. */
bool store_remove_unfinished(const char *agent_dir, size_t *count, struct error *err);

/* Makes an unfinished snapshot's folder, and returns its path. It deletes nothing, so it is quick.
 * Fails with CAUSE_NO_SPACE when `bytes` more would pass min_free. */
char *store_begin(struct store *store, uint64_t bytes, struct error *err);
/* Checksums and syncs every file in the folder, adds the manifest and renames it; only then do older snapshots give
 * way to max_total. Returns the finished folder's path. On failure the unfinished folder is gone and nothing else is.
 * CAUSE_NO_SPACE: nothing may give way. CAUSE_EXISTS, which is no fault: its :worst(n) rule has n worse ones already.
 */
char *store_commit(struct store *store, const char *unfinished, const struct snapshot_summary *summary,
                   struct error *err);
/* Call these two where a commit may run. */
bool store_has_incident(const struct store *store, const char *incident);
bool store_has_room_for_recovery(struct store *store, uint64_t bytes, struct error *err);
void store_abandon(struct store *store, const char *unfinished);

/* The ids of an agent's finished snapshots, oldest first. A missing folder has none. */
bool snapshot_list(const char *agent_dir, struct string_list *ids, struct error *err);
/* A snapshot's manifest, with its format checked: CAUSE_TOO_NEW, CAUSE_DAMAGED or CAUSE_MISSING. */
json_t *snapshot_read_manifest(const char *folder, struct error *err);
/* The same from bytes; `name` is for messages. */
json_t *snapshot_parse_manifest(const char *name, const void *text, size_t size, struct error *err);
/* A session's entry in the manifest and in `status`. NULL when out of memory. */
json_t *coverage_to_json(const struct coverage *coverage);
/* {"first", "last"}: the interval up to `end` that every session covers. JSON's null when there is none. */
json_t *coverage_overlap_to_json(const struct coverage coverage[SESSION_KIND_COUNT], int64_t end);
