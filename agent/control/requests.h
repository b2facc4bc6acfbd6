/* requests.h: what the agent does for each command that talks to it. */
#pragma once
#include "control/server.h"

/* A request_handler; its context is a control_host. */
void requests_handle(void *context, struct connection *connection, const json_t *request);
