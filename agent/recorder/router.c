#include "recorder/router.h"
#include "base/array.h"
#include "recorder/census.h"
#include <stdlib.h>

#define MAX_OBSERVERS 32
#define FEWEST_ROUTES_SWEPT 1024

struct route {
    struct tap_route shared;
    struct schema *schema;
    struct census_entry *entry;
    struct script_binding **bindings;
    size_t binding_count, binding_capacity;
    struct script_binding *sole; /* The one binding, when nothing else wants the type. */
    uint32_t observers;          /* A bit for each that wants it. */
};

struct router {
    struct tap tap;
    const struct targets *targets;
    struct script **scripts;
    size_t script_count, script_capacity;
    struct observer *observers[MAX_OBSERVERS];
    struct route **routes;
    size_t route_count, route_capacity, sweep_at;
    struct census census;
    struct tap_route unrouted; /* Stands in while memory is short; the next event tries again. */
};

static void unbind_scripts(struct route *route)
{
    while (route->binding_count)
        script_unbind(route->bindings[--route->binding_count]);
    route->sole = NULL;
}

static void bind_observers(struct router *router, struct route *route)
{
    route->observers = 0;
    for (unsigned i = 0; i < MAX_OBSERVERS; i++)
        if (router->observers[i] && router->observers[i]->wants(router->observers[i], route->schema))
            route->observers |= 1u << i;
    route->shared.wanted = route->binding_count || route->observers;
    route->sole = route->binding_count == 1 && !route->observers ? route->bindings[0] : NULL;
}

static bool bind_route(struct router *router, struct route *route)
{
    bool ok = true;
    for (size_t i = 0; ok && i < router->script_count; i++) {
        struct script_binding *binding = script_bind(router->scripts[i], route->schema);
        if (!binding)
            continue;
        ok = ARRAY_RESERVE(route->bindings, route->binding_capacity, route->binding_count + 1);
        if (ok)
            route->bindings[route->binding_count++] = binding;
        else
            script_unbind(binding);
    }
    bind_observers(router, route);
    return ok;
}

static void settle_counts(struct route *route)
{
    if (route->entry) {
        route->entry->events += route->shared.events;
        route->entry->bytes += route->shared.bytes;
    }
    route->shared.events = route->shared.bytes = 0;
}

static void free_route(struct route *route)
{
    settle_counts(route);
    unbind_scripts(route);
    route->schema->route = NULL;
    schema_release(route->schema);
    free(route->bindings);
    free(route);
}

void router_sweep(struct router *router)
{
    size_t kept = 0;
    for (size_t i = 0; i < router->route_count; i++) {
        if (router->routes[i]->schema->references > 1)
            router->routes[kept++] = router->routes[i];
        else
            free_route(router->routes[i]);
    }
    router->route_count = kept;
    router->sweep_at = GREATER(2 * kept, FEWEST_ROUTES_SWEPT);
}

static struct tap_route *add_route(struct tap *tap, struct schema *schema)
{
    struct router *router = CONTAINER_OF(tap, struct router, tap);
    if (router->route_count >= router->sweep_at)
        router_sweep(router);
    struct route *route = ARRAY_RESERVE(router->routes, router->route_capacity, router->route_count + 1)
                              ? calloc(1, sizeof *route)
                              : NULL;
    if (!route)
        return &router->unrouted;
    route->schema = schema_retain(schema);
    route->entry = census_enter(&router->census, schema);
    if (!bind_route(router, route)) {
        free_route(route);
        return &router->unrouted;
    }
    router->routes[router->route_count++] = route;
    schema->route = &route->shared;
    return schema->route;
}

static NOT_INLINED void offer_to_all(struct router *router, const struct route *route, const struct event *event,
                                     bool is_target)
{
    is_target = is_target || !router->targets || targets_include(router->targets, event->pid, event->process);
    for (size_t i = 0; i < route->binding_count; i++)
        script_offer(route->bindings[i], event, is_target);
    for (unsigned i = 0; i < MAX_OBSERVERS && route->observers >> i; i++)
        if (route->observers >> i & 1)
            router->observers[i]->observe(router->observers[i], event, is_target);
}

static void offer(struct tap *tap, const struct event *event, bool is_target)
{
    const struct route *route = CONTAINER_OF(event->schema->route, struct route, shared);
    if (route->sole && is_target)
        script_offer(route->sole, event, true);
    else
        offer_to_all(CONTAINER_OF(tap, struct router, tap), route, event, is_target);
}

struct router *router_create(const struct targets *targets)
{
    struct router *router = calloc(1, sizeof *router);
    if (router) {
        router->tap = (struct tap){add_route, offer};
        router->targets = targets;
    }
    return router;
}

void router_free(struct router *router)
{
    if (!router)
        return;
    for (size_t i = 0; i < router->route_count; i++)
        free_route(router->routes[i]);
    census_free(&router->census);
    free(router->routes);
    free(router->scripts);
    free(router);
}

struct tap *router_tap(struct router *router)
{
    return &router->tap;
}

void router_publish(struct router *router, const struct event *event)
{
    if (tap_wants(&router->tap, event->schema, event->payload_size))
        offer(&router->tap, event, true);
}

bool router_set_scripts(struct router *router, struct script *const *scripts, size_t count)
{
    for (size_t i = 0; i < router->route_count; i++)
        unbind_scripts(router->routes[i]);
    bool ok = ARRAY_RESERVE(router->scripts, router->script_capacity, count);
    router->script_count = ok ? count : 0;
    for (size_t i = 0; i < router->script_count; i++)
        router->scripts[i] = scripts[i];
    for (size_t i = 0; i < router->route_count; i++)
        ok &= bind_route(router, router->routes[i]);
    return ok;
}

static bool replace_observer(struct router *router, const struct observer *old, struct observer *replacement)
{
    for (size_t slot = 0; slot < MAX_OBSERVERS; slot++) {
        if (router->observers[slot] != old)
            continue;
        router->observers[slot] = replacement;
        for (size_t i = 0; i < router->route_count; i++)
            bind_observers(router, router->routes[i]);
        return true;
    }
    return false;
}

bool router_add_observer(struct router *router, struct observer *observer)
{
    return replace_observer(router, NULL, observer);
}

void router_remove_observer(struct router *router, struct observer *observer)
{
    replace_observer(router, observer, NULL);
}

static const struct census *current_census(struct router *router)
{
    for (size_t i = 0; i < router->route_count; i++)
        settle_counts(router->routes[i]);
    return &router->census;
}

json_t *router_catalog(struct router *router)
{
    return census_to_json(current_census(router));
}

void router_traffic(struct router *router, enum session_kind session, struct traffic *out)
{
    census_traffic(current_census(router), session, out);
}

bool router_has_shown(const struct router *router, struct observer *observer)
{
    for (size_t i = 0; i < router->route_count; i++)
        if (observer->wants(observer, router->routes[i]->schema))
            return true;
    return false;
}
