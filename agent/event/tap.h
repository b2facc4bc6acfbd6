/* tap.h: where sessions hand live events to the rules. Use from the loop's thread; it never blocks.
 * Events may come in any order: a session's progress says when they are complete. */
#pragma once
#include "event/event.h"

struct tap_route {
    uint64_t events, bytes;
    bool wanted;
};

struct tap {
    /* Sets schema->route and returns it; never NULL. The tap retains the schema while it needs it. */
    struct tap_route *(*add_route)(struct tap *tap, struct schema *schema);
    /* Only after tap_wants said yes. `is_target` is true when the session records targets alone. */
    void (*offer)(struct tap *tap, const struct event *event, bool is_target);
};

/* Counts one event of this type, and says whether it is worth filling in and offering. */
static inline bool tap_wants(struct tap *tap, struct schema *schema, size_t bytes)
{
    struct tap_route *route = schema->route ? schema->route : tap->add_route(tap, schema);
    route->events++;
    route->bytes += bytes;
    return route->wanted;
}
