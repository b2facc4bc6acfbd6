/* hook_finding.h: a snapshot's first finding, for a hook's environment. */
#pragma once
#include "base/string_list.h"
#include "base/units.h"

#define HOOK_FINDING_VARIABLES "FLIGHTREC_FINDING", "FLIGHTREC_KIND", "FLIGHTREC_CULPRIT", "FLIGHTREC_CONFIDENCE"
#define HOOK_FINDING_TIMEOUT (30 * SECOND)

/* Adds those variables; they are empty when there is no finding. It blocks. It fails only for lack of memory.
 * `explain` runs as a child, so that neither its memory nor a fault in reading the snapshot is the agent's. */
bool hook_finding_add(const char *snapshot, struct string_list *environment, struct error *err);
