/* shortfalls.h: what the plan asks for that a process's runtime or build cannot give. */
#pragma once
#include "session/eventpipe/traced_process.h"

/* Adds a sentence for each: to `problems` if a rule reads it, else to `notes`. The two may be the same list. */
void shortfalls_list(const struct traced_process *process, struct string_list *problems, struct string_list *notes);
