/* status_prometheus.h: the agent's status in Prometheus' text format. */
#pragma once
#include <jansson.h>

/* `status` is NULL when no agent answers. */
void status_print_prometheus(const json_t *status);
