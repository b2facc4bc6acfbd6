/* thread_stacks.h: what each thread was doing at the firing, from the native and the managed half of its stack. */
#pragma once
#include "snapshot/input.h"

/* Reads the rest of the input, and returns a new array of processes, each with `pid`, `process`, `threads` (how many)
 * and `groups`. Threads that agree in all but their names are one group; docs/output.md lists its keys. Those in the
 * application's code come first. NULL on failure, and when the input has no threads' stacks. */
json_t *thread_stacks_read(struct input *input, struct error *err);
