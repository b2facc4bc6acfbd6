#include "lua/engine.h"
#include "base/array.h"
#include "base/text.h"
#include "lua/event_object.h"
#include "lua/json_bridge.h"
#include "lua/outbox.h"

/* In eighths of the cap: when to collect garbage, when what is left calls for evictions, and how far those go. */
enum { COLLECT_EIGHTHS = 7, EVICT_EIGHTHS = 6, RELIEVED_EIGHTHS = 5 };
#define MAX_EVICTION_ROUNDS 16
#define ERRORS_ALWAYS_SENT 8
#define LAG_OF_CAUGHT_UP (250 * MILLISECOND)
#define LAG_TO_SHED (2 * SECOND)
#define TICKS_TO_SHED 5 /* Fewer mean that the worker was short of a CPU, and no rule is to blame. */

lua_State *engine_prepare_call(struct engine *engine, const char *function)
{
    lua_State *thread = sandbox_thread();
    lua_settop(thread, 0);
    lua_rawgeti(thread, LUA_REGISTRYINDEX, engine->library);
    lua_getfield(thread, 1, function);
    lua_remove(thread, 1);
    return thread;
}

void engine_call_library(int argument_count)
{
    struct script_error failure;
    if (!sandbox_call(argument_count, WIRE_NO_RULE, false, &failure))
        outbox_die(failure.line, WIRE_NO_RULE, "the rule library failed: %s", failure.text);
}

static void add_advice(struct engine *engine, struct script_error *failure)
{
    lua_State *thread = engine_prepare_call(engine, "advise");
    lua_pushstring(thread, failure->text);
    lua_pushinteger(thread, failure->line);
    engine_call_library(2);
    if (lua_isstring(thread, 1))
        text_put(failure->text, sizeof failure->text, lua_tostring(thread, 1));
}

/* A handler that fails on every event is counted each time, and described ever more rarely. */
static void call_rule(struct engine *engine, int argument_count, uint16_t rule)
{
    struct script_error failure;
    bool ok = sandbox_call(argument_count, rule, true, &failure);
    engine->rules[rule].ticks += engine->is_behind && sandbox_call_was_ticked();
    if (ok)
        return;
    uint64_t errors = ++engine->rules[rule].errors;
    outbox_count(COUNTER_ERRORS, rule, 1);
    if (errors <= ERRORS_ALWAYS_SENT || (errors & (errors - 1)) == 0) {
        add_advice(engine, &failure);
        outbox_send_fault(failure.line, rule, failure.text);
    }
}

static void send_result(enum wire_type type, lua_State *thread)
{
    json_bridge_append(outbox_begin(type), thread, 1);
    outbox_finish();
}

static size_t eighths_of_cap(const struct engine *engine, size_t eighths)
{
    return (size_t)(engine->limits.lua_memory / 8 * eighths);
}

static void relieve_memory(struct engine *engine)
{
    lua_gc(engine->lua, LUA_GCCOLLECT);
    size_t goal = eighths_of_cap(engine, EVICT_EIGHTHS);
    for (int round = 0; round < MAX_EVICTION_ROUNDS && sandbox_memory_used() > goal; round++) {
        lua_State *thread = engine_prepare_call(engine, "evict");
        engine_call_library(0);
        if (!lua_toboolean(thread, 1))
            break;
        lua_gc(engine->lua, LUA_GCCOLLECT);
        goal = eighths_of_cap(engine, RELIEVED_EIGHTHS);
    }
    size_t halfway_to_cap = (size_t)((sandbox_memory_used() + engine->limits.lua_memory) / 2);
    engine->memory_pressure = GREATER(eighths_of_cap(engine, COLLECT_EIGHTHS), halfway_to_cap);
}

static void open_library(struct engine *engine)
{
    engine->lua = sandbox_open(&engine->limits);
    host_install(engine);
    lua_State *thread = sandbox_thread();
    lua_getglobal(thread, "require");
    lua_pushliteral(thread, "main");
    engine_call_library(1);
    engine->library = luaL_ref(thread, LUA_REGISTRYINDEX);
}

void engine_load(struct engine *engine, struct cursor body)
{
    wire_read(&body, &engine->limits, sizeof engine->limits);
    engine->now = INT64_MIN;
    engine->deadline = TIME_NEVER;
    engine->memory_pressure = eighths_of_cap(engine, COLLECT_EIGHTHS);
    open_library(engine);

    lua_State *thread = engine_prepare_call(engine, "load");
    lua_pushstring(thread, cursor_text(&body));
    lua_newtable(thread);
    for (lua_Integer position = 1; cursor_left(&body) > 0; position++) {
        lua_pushstring(thread, cursor_text(&body));
        lua_rawseti(thread, -2, position);
    }
    struct script_error failure;
    if (!sandbox_call(2, WIRE_NO_RULE, true, &failure)) {
        add_advice(engine, &failure);
        outbox_die(failure.line, WIRE_NO_RULE, "%s", failure.text);
    }
    engine->is_loaded = true;
    lua_getfield(thread, 1, "rules");
    engine->rule_count = lua_rawlen(thread, -1);
    lua_pop(thread, 1);
    send_result(WIRE_LOADED, thread);
}

void engine_begin(struct engine *engine, int64_t time)
{
    lua_pushinteger(engine_prepare_call(engine, "begin"), time);
    engine_call_library(1);
}

bool engine_resume_step(struct engine *engine, size_t step)
{
    lua_State *thread = engine_prepare_call(engine, "resumption");
    lua_pushinteger(thread, (lua_Integer)step);
    engine_call_library(1);
    if (lua_isnil(thread, 1))
        return false;
    uint16_t rule = (uint16_t)lua_tointeger(thread, 2);
    lua_settop(thread, 1);
    call_rule(engine, 0, rule);
    return true;
}

void engine_note_lag(struct engine *engine, int64_t lag)
{
    bool was_behind = engine->is_behind;
    engine->is_behind = lag > LAG_OF_CAUGHT_UP && engine->rule_count > 1 && !engine->limits.is_replay;
    if (!engine->is_behind && !was_behind)
        return;
    size_t costliest = 0;
    for (size_t i = 0; i < engine->rule_count; i++)
        costliest = engine->rules[i].ticks > engine->rules[costliest].ticks ? i : costliest;
    bool gives_way = lag > LAG_TO_SHED && engine->rules[costliest].ticks >= TICKS_TO_SHED;
    engine->rules[costliest].is_shed |= gives_way;
    for (size_t i = 0; i < engine->rule_count && (gives_way || !engine->is_behind); i++) {
        engine->rules[i].ticks = 0;
        engine->rules[i].is_shed &= engine->is_behind;
    }
}

/* Only what a rule counts as seen is left out: the rest ends its spans and its processes. */
static bool sheds(const struct engine *engine, const struct listener *listener, int64_t time, bool is_stop)
{
    if (!engine->rules[listener->rule].is_shed || !listener->is_counted || (is_stop && listener->needs_stops))
        return false;
    outbox_count(COUNTER_SHED, listener->rule, 1);
    outbox_state.shed_from = LESSER(outbox_state.shed_from, time);
    outbox_state.shed_to = GREATER(outbox_state.shed_to, time);
    return true;
}

static bool is_revision(const struct derived *span)
{
    return span->phase == DERIVED_START && span->started != span->event->time;
}

/* The listeners' arguments are in library/meta/host.lua. */
static void call_listeners(struct engine *engine, const struct subscription *subscription, int64_t time,
                           const struct derived *span)
{
    for (size_t i = 0; i < subscription->listener_count; i++) {
        bool ends_a_wait = span && (span->phase == DERIVED_STOP || is_revision(span));
        if (sheds(engine, &subscription->listeners[i], time, ends_a_wait))
            continue;
        lua_State *thread = sandbox_thread();
        lua_settop(thread, 0);
        lua_rawgeti(thread, LUA_REGISTRYINDEX, subscription->listeners[i].function);
        lua_pushvalue(engine->lua, -1);
        lua_xmove(engine->lua, thread, 1);
        lua_pushinteger(thread, time);
        if (span)
            lua_pushinteger(thread, (lua_Integer)span->key);
        if (ends_a_wait) {
            lua_pushinteger(thread, span->started);
            lua_pushboolean(thread, is_revision(span));
        }
        call_rule(engine, lua_gettop(thread) - 1, subscription->listeners[i].rule);
    }
}

static void count_for_listeners(const struct subscription *subscription, enum wire_counter counter, uint64_t increase)
{
    for (size_t i = 0; i < subscription->listener_count; i++)
        if (subscription->listeners[i].is_counted)
            outbox_count(counter, subscription->listeners[i].rule, increase);
}

struct derivation {
    struct engine *engine;
    struct subscription *subscription;
};

static void deliver_derived(void *context, const struct derived *derived)
{
    static struct buffer packed;
    const struct derivation *derivation = context;
    struct engine *engine = derivation->engine;
    buffer_clear(&packed);
    wire_append_event(&packed, derived->event);
    if (packed.failed)
        outbox_die(0, WIRE_NO_RULE, "the worker ran out of memory");
    event_object_push(engine->lua, derived->event->schema, packed.data, packed.size);
    call_listeners(engine, derivation->subscription, derived->event->time,
                   derived->phase == DERIVED_EVENT ? NULL : derived);
    lua_pop(engine->lua, 1);
}

static void take_derived(void *context, const struct derived *derived)
{
    struct engine *engine = ((struct derivation *)context)->engine;
    struct subscription *subscription = ((struct derivation *)context)->subscription;

    /* Some sources report only stops, so a span counts by whichever of its ends has been seen more often. */
    if (derived->phase == DERIVED_STOP ? ++subscription->stops > subscription->starts
                                       : !is_revision(derived) && ++subscription->starts > subscription->stops)
        count_for_listeners(subscription, COUNTER_SEEN, 1);

    if (!subscription->filter || span_filter_reader_count(subscription->filter) < subscription->listener_count) {
        deliver_derived(context, derived);
        return;
    }
    span_filter_take(subscription->filter, derived, deliver_derived, context);
    engine->deadline = LESSER(engine->deadline, span_filter_due(subscription->filter));
}

void engine_release_spans(struct engine *engine, int64_t time)
{
    for (size_t i = 0; i < engine->subscription_count; i++) {
        struct subscription *subscription = &engine->subscriptions[i];
        span_filter_release(subscription->filter, time, deliver_derived, &(struct derivation){engine, subscription});
    }
}

static void derive(struct engine *engine, struct subscription *subscription, struct schema *schema,
                   const uint8_t *packed)
{
    struct event event;
    wire_view_event(packed, schema, &event);
    deriver_feed(subscription->deriver, &event, take_derived, &(struct derivation){engine, subscription});
    uint64_t evictions = deriver_evictions(subscription->deriver);
    if (evictions > subscription->evictions)
        count_for_listeners(subscription, COUNTER_EVICTED, evictions - subscription->evictions);
    subscription->evictions = evictions;
}

/* The usual case: with no one to share the object with, it is made where the call needs it. */
static void call_only_listener(struct engine *engine, const struct listener *listener, const struct held_event *event,
                               struct cursor packed)
{
    if (sheds(engine, listener, event->time, false))
        return;
    lua_State *thread = sandbox_thread();
    lua_settop(thread, 0);
    lua_rawgeti(thread, LUA_REGISTRYINDEX, listener->function);
    event_object_push(thread, event->schema, packed.at, cursor_left(&packed));
    lua_pushinteger(thread, event->time);
    call_rule(engine, 2, listener->rule);
}

void engine_run_event(struct engine *engine, const struct held_event *event)
{
    if (sandbox_memory_used() > engine->memory_pressure)
        relieve_memory(engine);
    engine->now = GREATER(engine->now, event->time);

    struct cursor body = cursor_over(event->body, event->size);
    size_t count = cursor_u16(&body);
    const uint8_t *ids = cursor_take(&body, count * sizeof(uint16_t));
    bool has_object = false;
    for (size_t i = 0; ids && i < count; i++) {
        uint16_t id = load_u16(ids + i * sizeof id);
        if (id >= engine->subscription_count)
            continue;
        struct subscription *subscription = &engine->subscriptions[id];
        if (subscription->deriver) {
            derive(engine, subscription, event->schema, body.at);
        } else if (count == 1 && subscription->listener_count == 1) {
            call_only_listener(engine, subscription->listeners, event, body);
        } else {
            if (!has_object)
                event_object_push(engine->lua, event->schema, body.at, cursor_left(&body));
            has_object = true;
            call_listeners(engine, subscription, event->time, NULL);
        }
        outbox_count(COUNTER_DELIVERED, id, 1); /* Last, so that an event that ends the worker counts as dropped. */
    }
    if (has_object)
        lua_settop(engine->lua, 0);
}

void engine_find_deadline(struct engine *engine)
{
    lua_State *thread = engine_prepare_call(engine, "next_deadline");
    engine_call_library(0);
    engine->deadline = lua_tointeger(thread, 1);
    engine->needs_proof = lua_toboolean(thread, 2);
    engine->deadline_rule = (uint16_t)lua_tointeger(thread, 3);
    engine->deadline_pid = lua_isinteger(thread, 4) ? (uint32_t)lua_tointeger(thread, 4) : EVENT_NO_ID;

    int64_t release = TIME_NEVER;
    for (size_t i = 0; i < engine->subscription_count; i++)
        release = LESSER(release, span_filter_due(engine->subscriptions[i].filter));
    engine->is_release = release != TIME_NEVER && release <= engine->deadline;
    if (engine->is_release) {
        engine->deadline = release;
        engine->needs_proof = false;
        engine->deadline_pid = EVENT_NO_ID;
    }
}

void engine_run_deadline(struct engine *engine, bool is_uncertain)
{
    if (engine->is_release) {
        engine_release_spans(engine, engine->deadline);
        return;
    }
    engine->now = GREATER(engine->now, engine->deadline);
    engine->is_uncertain = is_uncertain;
    engine_prepare_call(engine, "run_deadline");
    call_rule(engine, 0, engine->deadline_rule);
    engine->is_uncertain = false;
    if (sandbox_memory_used() > engine->memory_pressure)
        relieve_memory(engine);
}

void engine_explain(struct engine *engine, struct cursor body)
{
    engine_release_spans(engine, TIME_NEVER);
    json_t *facts = json_loadb((const char *)body.at, cursor_left(&body), 0, NULL);
    lua_State *thread = engine_prepare_call(engine, "explain");
    json_bridge_push(thread, facts);
    json_decref(facts);
    engine_call_library(1);
    send_result(WIRE_EXPLAINED, thread);
}
