/* router.h: the tap's far end. It knows each event type seen, and which scripts and listeners want it. */
#pragma once
#include "event/coverage.h"
#include "event/tap.h"
#include "os/targets.h"
#include "script/script.h"

struct router;

/* Takes events as they arrive, unordered. */
struct tap_listener {
    bool (*wants)(struct tap_listener *listener, const struct schema *schema);
    void (*take)(struct tap_listener *listener, const struct event *event, bool is_target);
};

/* With NULL targets, every event is a target's. NULL when out of memory. */
struct router *router_create(const struct targets *targets);
void router_free(struct router *router); /* Accepts NULL. Call it before the scripts are closed. */
struct tap *router_tap(struct router *router);
/* Counts the event and offers it, as a target's, if it is wanted. */
void router_publish(struct router *router, const struct event *event);

/* Each of these binds every known type anew. The arrays are copied. Scripts that are left out may then be closed. */
bool router_set_scripts(struct router *router, struct script *const *scripts, size_t count);
bool router_add_listener(struct router *router, struct tap_listener *listener);
void router_remove_listener(struct router *router, struct tap_listener *listener);

/* Forgets the types that no decoder holds any more; their counts stay in the catalog. Call it now and then. */
void router_sweep(struct router *router);
/* A new array, busiest first: {"provider", "event", "count", "bytes", "fields": [NAME...]}, with "raw": true where
 * the payload is undecoded. NULL when out of memory. */
json_t *router_catalog(struct router *router);

/* What the tap has seen of one session since the start. */
void router_traffic(struct router *router, enum session_kind session, struct traffic *out);
/* Whether the listener wants any type that has been seen. */
bool router_has_shown(const struct router *router, struct tap_listener *listener);
