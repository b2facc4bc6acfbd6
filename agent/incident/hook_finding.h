/* hook_finding.h: a snapshot's first finding, for a hook. */
#pragma once
#include "base/units.h"
#include <jansson.h>
#include <stdatomic.h>

#define HOOK_FINDING_TIMEOUT (30 * SECOND)

/* A new object, or NULL when there is no finding. It blocks. `pid` is as in struct program.
 * `explain` runs as a child, so that neither its memory nor a fault in reading the snapshot is the agent's. */
json_t *hook_finding(const char *snapshot, atomic_int *pid);
