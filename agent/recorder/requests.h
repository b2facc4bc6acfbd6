/* requests.h: what the agent does for each command that talks to it. */
#pragma once
#include "recorder/control_server.h"
#include "recorder/state.h"

/* A request_handler; its context is the recorder. */
void requests_handle(void *context, struct connection *connection, const json_t *request);

/* Each of these replies, now or later, unless it returns false. */

/* Event lines follow the request, up to an empty line. The reply is {"events": COUNT}, or names a bad line. */
bool request_emit(struct recorder *recorder, struct connection *connection, const json_t *request, struct error *err);
/* {"name": SOURCE}. After the reply come event lines, with flightrec/loss where the reader was too slow. */
bool request_watch(struct recorder *recorder, struct connection *connection, const json_t *request, struct error *err);
/* The document of `status --json`; NULL when out of memory. */
json_t *recorder_status(struct recorder *recorder);
