/* handover.h: at a reload, the open spans go from a script's old worker to its new one. The agent passes them on as
 * bytes that it does not read: the derivers' state, then each timed step with the starts that it is waiting on. */
#pragma once
#include "lua/engine.h"

/* Sends all that is open, as WIRE_HANDED messages. */
void handover_send(struct engine *engine);
/* Takes one WIRE_INHERIT message. With the last, the spans are open here. */
void handover_receive(struct engine *engine, struct cursor body);

/* The host's functions through which the library gives its part, during handover_send. */
int handover_add_step(lua_State *lua);
int handover_add_span(lua_State *lua);
