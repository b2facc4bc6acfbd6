/* emit.h: event lines follow the request, up to an empty line. The reply is {"events": COUNT}, or names a bad line. */
#pragma once
#include "control/host.h"
#include "control/server.h"

/* It replies, now or later, unless it returns false. */
bool request_emit(struct control_host *host, struct connection *connection, const json_t *request, struct error *err);
