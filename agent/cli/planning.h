/* planning.h: the frame of a command that asks the inspectors about the settings alone, with no script loaded. */
#pragma once
#include "cli/subcommand.h"
#include "session/inspector.h"

/* Returns what `act` does, or the status of a failure before it. */
int planning_run(struct invocation *invocation, int (*act)(struct invocation *, const struct session_plan *));
