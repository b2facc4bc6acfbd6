#include "script/router.h"
#include "base/array.h"
#include "script/event_catalog.h"
#include <stdlib.h>

#define MAX_LISTENERS 32
#define FEWEST_ROUTES_SWEPT 1024

struct route {
    struct tap_route shared;
    struct schema *schema;
    struct event_type_count *entry;
    struct binding **bindings;
    size_t binding_count, binding_capacity;
    struct binding *sole; /* The one binding, when nothing else wants the type. */
    uint32_t listeners;   /* A bit for each that wants it. */
};

struct router {
    struct tap tap;
    const struct targets *targets;
    struct script **scripts;
    size_t script_count, script_capacity;
    struct tap_listener *listeners[MAX_LISTENERS];
    struct route **routes;
    size_t route_count, route_capacity, sweep_at;
    struct event_catalog catalog;
    struct tap_route unrouted; /* Stands in while memory is short; the next event tries again. */
};

static void unbind_scripts(struct route *route)
{
    while (route->binding_count)
        binding_free(route->bindings[--route->binding_count]);
    route->sole = NULL;
}

static void bind_listeners(struct router *router, struct route *route)
{
    route->listeners = 0;
    for (unsigned i = 0; i < MAX_LISTENERS; i++)
        if (router->listeners[i] && router->listeners[i]->wants(router->listeners[i], route->schema))
            route->listeners |= 1u << i;
    route->shared.wanted = route->binding_count || route->listeners;
    route->sole = route->binding_count == 1 && !route->listeners ? route->bindings[0] : NULL;
}

static bool bind_route(struct router *router, struct route *route)
{
    bool ok = true;
    for (size_t i = 0; ok && i < router->script_count; i++) {
        struct binding *binding = event_queue_bind(script_queue(router->scripts[i]), route->schema);
        if (!binding)
            continue;
        ok = ARRAY_RESERVE(route->bindings, route->binding_capacity, route->binding_count + 1);
        if (ok)
            route->bindings[route->binding_count++] = binding;
        else
            binding_free(binding);
    }
    bind_listeners(router, route);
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
    route->entry = event_catalog_enter(&router->catalog, schema);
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
        binding_offer(route->bindings[i], event, is_target);
    for (unsigned i = 0; i < MAX_LISTENERS && route->listeners >> i; i++)
        if (route->listeners >> i & 1)
            router->listeners[i]->take(router->listeners[i], event, is_target);
}

static void offer(struct tap *tap, const struct event *event, bool is_target)
{
    const struct route *route = CONTAINER_OF(event->schema->route, struct route, shared);
    if (route->sole && is_target)
        binding_offer(route->sole, event, true);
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
    event_catalog_free(&router->catalog);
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

static bool replace_listener(struct router *router, const struct tap_listener *old, struct tap_listener *replacement)
{
    for (size_t slot = 0; slot < MAX_LISTENERS; slot++) {
        if (router->listeners[slot] != old)
            continue;
        router->listeners[slot] = replacement;
        for (size_t i = 0; i < router->route_count; i++)
            bind_listeners(router, router->routes[i]);
        return true;
    }
    return false;
}

bool router_add_listener(struct router *router, struct tap_listener *listener)
{
    return replace_listener(router, NULL, listener);
}

void router_remove_listener(struct router *router, struct tap_listener *listener)
{
    replace_listener(router, listener, NULL);
}

static const struct event_catalog *current_catalog(struct router *router)
{
    for (size_t i = 0; i < router->route_count; i++)
        settle_counts(router->routes[i]);
    return &router->catalog;
}

json_t *router_catalog(struct router *router)
{
    return event_catalog_to_json(current_catalog(router));
}

void router_traffic(struct router *router, enum session_kind session, struct traffic *out)
{
    event_catalog_traffic(current_catalog(router), session, out);
}

bool router_has_shown(const struct router *router, struct tap_listener *listener)
{
    for (size_t i = 0; i < router->route_count; i++)
        if (listener->wants(listener, router->routes[i]->schema))
            return true;
    return false;
}
