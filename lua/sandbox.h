/* sandbox.h: the worker's one Lua state, under its memory cap and its watchdog.
 * A call that runs too long or out of memory is reported with its line, and ends the process. */
#pragma once
#include "lua/wire.h"
#include <lauxlib.h>
#include <lua.h>

/* The name under which the script is compiled. The agent puts the real one into messages. */
#define SANDBOX_CHUNK "script"

struct script_error {
    uint32_t line; /* 0 when unknown. */
    char text[WIRE_MAX_TEXT];
};

/* Starts the watchdog and confines the process. The state has the libraries that touch nothing outside it. */
lua_State *sandbox_open(const struct wire_limits *limits);
/* For a worker whose limits are not the settings'. */
void sandbox_reword(const char *too_slow, const char *too_big);

/* Calls are made on a thread of their own, whose stack survives an error: push a function and its arguments here. */
lua_State *sandbox_thread(void);
/* Leaves the results as all that is on that thread's stack, for the caller to clear. False after an ordinary error.
 * `rule` is blamed for a fault. Only the worker's own housekeeping goes untimed. */
bool sandbox_call(int argument_count, uint16_t rule, bool is_timed, struct script_error *failure);
uint16_t sandbox_rule(void);
bool sandbox_call_was_ticked(void); /* Whether the watchdog ticked during the last timed call. */

/* The line of the script that is innermost on this stack, or 0. */
uint32_t sandbox_script_line(lua_State *lua);
/* Fits the garbage collector to the heap's present size. Call it now and then. */
void sandbox_pace_collector(void);
size_t sandbox_memory_used(void);
/* Whether the watchdog has ticked since this was last asked. */
bool sandbox_has_ticked(void);
