/* status.h: the reply is the document of `status --json`, gathered from the agent's parts. */
#pragma once
#include "control/host.h"
#include "control/server.h"

/* It replies, now or later, unless it returns false. */
bool request_status(struct control_host *host, struct connection *connection, const json_t *request, struct error *err);
/* The document, with the disk as it was last seen. NULL when out of memory. */
json_t *status_describe(struct control_host *host);
/* A struct health_check's `ask`, for a struct control_host. */
void status_tell_fleet(void *host);
