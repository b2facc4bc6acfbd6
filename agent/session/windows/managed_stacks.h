/* managed_stacks.h: each managed thread's stack, from .NET's own sampler through its diagnostics pipe. ETW has no way
 * to ask for those of threads that do not run. .NET Framework has no such pipe. */
#pragma once
#include "event/event.h"

/* Visits one ThreadSample event of each thread, with addresses for frames. CAUSE_MISSING when the process has no pipe.
 * It blocks, for ever if the process is stuck. */
bool managed_stacks_take(uint32_t pid, void (*visit)(void *context, const struct event *sample), void *context,
                         struct error *err);
