/* ledger.h: the running agent's list of the processes that it has sessions in (leftovers.h). Each change is written
 * from another thread, so that the loop never waits for the disk. Use from the loop's thread. */
#pragma once
#include "session/eventpipe/leftovers.h"

struct ledger;

/* Takes over the list. The plan outlives the loop. NULL when out of memory. */
struct ledger *ledger_open(uv_loop_t *loop, const struct session_plan *plan, struct leftovers list);
void ledger_add(struct ledger *ledger, const struct process_info *process);
void ledger_remove(struct ledger *ledger, const struct process_info *process);
/* The loop must run on, for at most twice snapshots.timeout, to write the last change and free it. */
void ledger_close(struct ledger *ledger);
