/* host.h: the worker's side of `explain`. It holds a model and runs analysers over it, in the sandbox. */
#pragma once
#include "base/cursor.h"
#include "base/units.h"

#define ANALYSIS_LUA_MEMORY (128 * MEGABYTE)
#define ANALYSIS_PROCESS_MEMORY (2 * ANALYSIS_LUA_MEMORY)
#define ANALYSIS_TIMEOUT (10 * SECOND)

/* A WIRE_ANALYSE message: the name of a function in library/main.lua, then its argument as JSON. What the function
 * returns is sent back as WIRE_EXPLAINED. An error is a fatal fault. */
void analysis_host_call(struct cursor body);
