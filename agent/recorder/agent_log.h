/* agent_log.h: takes over log.h's messages while the agent runs. Threads write them to standard error and to
 * agent.log, so that a stalled terminal or disk cannot hold up the loop. The file and its one predecessor are bounded.
 */
#pragma once
#include "base/error.h"

struct agent_log;

bool agent_log_open(const char *agent_dir, struct agent_log **out, struct error *err);
/* Writes what is queued, unless that takes more than a few seconds. No other thread may log meanwhile. Accepts NULL. */
void agent_log_close(struct agent_log *log);
