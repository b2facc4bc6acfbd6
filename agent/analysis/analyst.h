/* analyst.h: a sandboxed worker process that analysers run in. Its calls block, so it is not for the agent's loop. */
#pragma once
#include "base/json.h"

struct analyst;

bool analyst_start(struct analyst **out, struct error *err);
/* Calls a function of lua/analysers/library/main.lua, and takes over `argument`. Returns its result, or NULL after
 * a failure, which ends the worker. `*line` is then the line of a user's analyser that was running, or 0. */
json_t *analyst_call(struct analyst *analyst, const char *function, json_t *argument, uint32_t *line,
                     struct error *err);
void analyst_stop(struct analyst *analyst); /* Accepts NULL. */
