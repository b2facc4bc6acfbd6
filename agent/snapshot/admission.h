/* admission.h: whether the disk's limits take one more snapshot. A commit and the forecast in `status` ask alike.
 * `folder` is that of the snapshots. Calls block, and change nothing on the disk. Refusals are CAUSE_NO_SPACE. */
#pragma once
#include "config/settings.h"
#include "snapshot/catalog.h"

/* A snapshot that is not written yet. */
struct candidate_snapshot {
    enum snapshot_kind kind;
    const char *rule;
    uint64_t bytes;
};

/* Whether writing this much would leave snapshots.min_free. */
bool admission_may_write(const struct settings *settings, const char *folder, uint64_t bytes, struct error *err);
/* Whether the catalog's newest entry may stay. It marks those that then give way.
 * CAUSE_EXISTS: its :worst(n) rule has n worse ones already. */
bool admission_may_keep(const struct settings *settings, const char *folder, struct catalog *catalog,
                        struct error *err);
/* Both, ahead of time. The catalog is up to date, and keeps its entries. */
bool admission_forecast(const struct settings *settings, const char *folder, struct catalog *catalog,
                        struct candidate_snapshot candidate, struct error *err);
