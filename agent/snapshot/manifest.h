/* manifest.h: making snapshot.json. store.h has the calls that read it. */
#pragma once
#include "snapshot/store.h"

/* Takes `files`. `sequence` orders an agent's snapshots whatever the clock did. NULL when out of memory. */
json_t *manifest_create(const struct snapshot_summary *summary, const char *id, const char *host, uint64_t sequence,
                        json_t *files);
json_t *manifest_firing(const struct firing *firing); /* An entry of "firings". NULL when out of memory. */
/* Writes it into the folder and syncs it. */
bool manifest_write(const json_t *manifest, const char *folder, struct error *err);
/* An unknown kind reads as a trigger. */
enum snapshot_kind manifest_kind(const json_t *manifest);
