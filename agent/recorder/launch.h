/* launch.h: a whole `run`. COMMAND comes first: where the settings cannot be met it starts all the same, with as much
 * recording as is possible, and an agent that cannot go on waits for it. */
#pragma once
#include "recorder/recorder.h"

/* *status is COMMAND's when that has ended, and else the recorder's. False when nothing was started: the user's own
 * words are at fault, `kernel.enabled = yes` cannot be met, there is no COMMAND, or it cannot be run. *status is then
 * 0, but for the last. Call it before any thread or loop exists. */
bool launch_run(const struct recorder_options *options, int *status, struct error *err);
