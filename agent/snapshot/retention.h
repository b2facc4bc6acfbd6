/* retention.h: which snapshots give way. It only decides; docs/unattended.md gives the order and the reasons. */
#pragma once
#include "snapshot/catalog.h"

#define RETENTION_MAX_SNAPSHOTS 10000

enum retention_outcome {
    RETENTION_FITS,
    RETENTION_NO_ROOM,   /* What may not give way is too much. */
    RETENTION_OUTRANKED, /* The newest is not among the worst n of its rule. */
    RETENTION_NO_MEMORY,
};

/* Sets `gives_way` on entries, never on the newest, until the rest are within max_total bytes. */
enum retention_outcome retention_plan(struct catalog *catalog, uint64_t max_total);
