/* leases.h: what rules have asked to record for a fixed time, with :record(). Use from the loop's thread. */
#pragma once
#include "event/needs.h"
#include <uv.h>

struct leases;

/* `changed` is called from a timer, once a lease has begun or ended. NULL when out of memory. */
struct leases *leases_create(uv_loop_t *loop, void (*changed)(void *context), void *context);
void leases_close(struct leases *leases); /* Accepts NULL. The loop must run on to free it. */

/* A rule has one lease at a time. Asking again meanwhile does not prolong it, so the cost has an end.
 * Returns whether a lease began. */
bool leases_take(struct leases *leases, const char *rule, const struct needs *extra, int64_t duration);
/* Call it once needs->causes is decided. */
bool leases_add_needs(const struct leases *leases, struct needs *needs, struct error *err);
void leases_status(const struct leases *leases, struct string_list *notes);
