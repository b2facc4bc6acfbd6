/* event_object.h: an event as Lua sees it: a copy of its raw bytes, whose fields are decoded when they are read.
 * Each schema has a metatable, which keeps the schema alive for as long as a script keeps such an event. */
#pragma once
#include "event/event.h"
#include <lua.h>

/* `packed` is as wire_append_event writes it. */
void event_object_push(lua_State *lua, struct schema *schema, const uint8_t *packed, size_t size);
/* No more events of this schema are expected. */
void event_object_forget(lua_State *lua, const struct schema *schema);
/* False when the value is no event. `out` lasts as long as the value. */
bool event_object_view(lua_State *lua, int index, struct event *out);
