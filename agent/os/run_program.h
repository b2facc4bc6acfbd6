/* run_program.h: running another program to its end, with no shell. */
#pragma once
#include "base/error.h"
#include <stdint.h>

/* Its standard error is ours, and its other streams lead nowhere. A death by a signal gives 128 plus its number.
 * CAUSE_MISSING when there is no such program. */
bool run_program(char *const *arguments, int64_t *status, struct error *err);
