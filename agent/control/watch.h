/* watch.h: the request is {"name": SOURCE}. After the reply come event lines, with flightrec/loss where the reader
 * was too slow. */
#pragma once
#include "control/host.h"
#include "control/server.h"

/* It replies, now or later, unless it returns false. */
bool request_watch(struct control_host *host, struct connection *connection, const json_t *request, struct error *err);
