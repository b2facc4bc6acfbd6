/* outbox.h: the deliveries that are still owed, one small file each in DIR/outbox. A snapshot's are written before it
 * gets its name, so that no crash leaves a snapshot that nobody hears of. Calls block. */
#pragma once
#include "snapshot/catalog.h"

/* `owed` is an array of {"hook", "firing": its index in the manifest}. */
bool outbox_add(const char *agent_dir, const char *snapshot_id, const json_t *owed, struct error *err);
bool outbox_remove(const char *agent_dir, const char *snapshot_id, const char *hook, struct error *err);
/* A new array of {"snapshot", "hook", "firing"}, oldest first. It clears away whatever else lies there, and what is
 * owed for snapshots that are gone, so call it only before any delivery begins. */
json_t *outbox_load(const char *agent_dir, struct error *err);
/* Sets is_owed on each entry. */
void outbox_mark(const char *agent_dir, struct catalog *catalog);
/* Where a delivery's pack waits, as a new string. */
char *outbox_pack_path(const char *agent_dir, const char *snapshot_id, const char *hook);
