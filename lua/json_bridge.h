/* json_bridge.h: Lua values to and from JSON, for the worker's messages. */
#pragma once
#include "base/buffer.h"
#include <jansson.h>
#include <lua.h>

/* A table is an array when it is empty or has an item 1. An event takes its usual form; any other value is null.
 * The value has no cycles, and no metamethod is called. */
void json_bridge_append(struct buffer *out, lua_State *lua, int index);
void json_bridge_push(lua_State *lua, json_t *value);
