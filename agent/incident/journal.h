/* journal.h: keeps the firings that have no snapshot yet on the disk, and after them the limits that they used up.
 * So after a crash a firing that was charged is always there to be recovered.
 * journal.json is {"format": 1, "incidents": [ENTRY...]}, replaced whole at each change. An entry's firings are
 * {"firing": as in the manifest, "earliest", "before", "fleet", "hooks"}. One whose incident is in a snapshot is not
 * recovered again. */
#pragma once
#include "incident/draft.h"
#include "snapshot/rule_limits.h"
#include <uv.h>

struct journal;

struct journal_host {
    uv_loop_t *loop;
    const char *folder;
    struct rule_limits *limits;
    void *context;
    json_t *(*list_entries)(void *context); /* A new array, as of now. */
    void (*saved)(void *context);           /* A write has ended, well or not. */
};

/* Loads the saved limits, and blocks for that. The rest are for the loop's thread, and never wait. */
bool journal_open(const struct journal_host *host, struct journal **out, struct error *err);
void journal_close(struct journal *journal); /* Gives up on a write that is stuck. Accepts NULL. */
/* Saves soon. Returns a number for journal_has_saved. */
uint64_t journal_note_change(struct journal *journal, bool limits_changed);
bool journal_has_saved(const struct journal *journal, uint64_t change); /* Also after a failure. */
/* For how long the write that is under way has had no answer; negative when there is none. Accepts NULL. */
int64_t journal_silence(const struct journal *journal);
/* Names a failure, and tries again. */
void journal_report(struct journal *journal, struct string_list *problems);

/* An entry is {"incident", "firings": [...], "notes": {COLLECTOR: [...]}}. NULL when out of memory. */
json_t *journal_firing(const struct firing *firing);
/* Adds the firings of an entry. False when out of memory. */
bool journal_restore_firings(const json_t *entry, struct draft *draft);

/* For what a dead agent left. `aside` is session_plan_aside_name's. A new string, or NULL. */
char *journal_path(const char *folder, const char *aside);
/* The entries, as a new array; or NULL with CAUSE_DAMAGED or CAUSE_TOO_NEW. A missing file has none. These block. */
json_t *journal_read(const char *path, struct error *err);
json_t *journal_parse(const char *text, size_t size, struct error *err);
