/* asking.h: the frame of each command that asks the running agent one thing. */
#pragma once
#include "cli/output.h"
#include "cli/subcommand.h"

/* Takes the request, and returns what `present` makes of the reply, or the status for a failure.
 * With no `present`, the reply is not shown. */
int asking_run(const struct invocation *invocation, json_t *request,
               int (*present)(const struct invocation *invocation, json_t *reply));
/* Presents the reply to `snapshot` and `fire`: the folder, and any hook that failed. */
int asking_present_snapshot(const struct invocation *invocation, json_t *reply);
/* Logs each sentence of the array as an error, and returns how many there were. */
size_t asking_log_failures(const json_t *sentences);
