/* The functions that the Lua library is built on. library/meta/host.lua describes each. Scripts cannot reach them. */
#include "base/array.h"
#include "base/embedded.h"
#include "base/text.h"
#include "event/match.h"
#include "event/provider_floods.h"
#include "lua/engine.h"
#include "lua/handover.h"
#include "lua/json_bridge.h"
#include "lua/outbox.h"
#include <xxhash.h>

extern const struct embedded_file lua_library_files[];

static struct engine *engine_of(lua_State *lua)
{
    return lua_touserdata(lua, lua_upvalueindex(1));
}

static int refuse(lua_State *lua, const struct error *err)
{
    lua_pushnil(lua);
    lua_pushstring(lua, err->message);
    return 2;
}

static int give_integer(lua_State *lua, int64_t integer)
{
    lua_pushinteger(lua, integer);
    return 1;
}

static int give_text(lua_State *lua, const char *text)
{
    lua_pushstring(lua, text);
    return 1;
}

static int give_boolean(lua_State *lua, bool truth)
{
    lua_pushboolean(lua, truth);
    return 1;
}

static int host_duration(lua_State *lua)
{
    struct error err;
    int64_t duration;
    return duration_parse(luaL_checkstring(lua, 1), &duration, &err) ? give_integer(lua, duration) : refuse(lua, &err);
}

static int host_size(lua_State *lua)
{
    struct error err;
    uint64_t size;
    return size_parse(luaL_checkstring(lua, 1), &size, &err) ? give_integer(lua, (int64_t)size) : refuse(lua, &err);
}

static int host_rate(lua_State *lua)
{
    struct error err;
    struct rate rate;
    return rate_parse(luaL_checkstring(lua, 1), &rate, &err) ? give_integer(lua, rate.count) : refuse(lua, &err);
}

static int host_duration_text(lua_State *lua)
{
    return give_text(lua, duration_text(luaL_checkinteger(lua, 1)).text);
}

static int host_size_text(lua_State *lua)
{
    return give_text(lua, size_text((uint64_t)luaL_checkinteger(lua, 1)).text);
}

static int host_suggest(lua_State *lua)
{
    struct suggestion suggestion = {.wanted = luaL_checkstring(lua, 1)};
    luaL_checktype(lua, 2, LUA_TTABLE);
    for (lua_Integer position = 1; lua_rawgeti(lua, 2, position) == LUA_TSTRING; position++) {
        suggestion_offer(&suggestion, lua_tostring(lua, -1));
        lua_pop(lua, 1);
    }
    return give_text(lua, suggestion.best);
}

static struct value scalar_at(lua_State *lua, int index)
{
    struct value value = {.kind = VALUE_NULL};
    if (lua_type(lua, index) == LUA_TSTRING) {
        value.kind = VALUE_TEXT;
        value.text.data = lua_tolstring(lua, index, &value.text.size);
    } else if (lua_isinteger(lua, index)) {
        value = (struct value){.kind = VALUE_INT, .integer = lua_tointeger(lua, index)};
    } else if (lua_type(lua, index) == LUA_TNUMBER) {
        value = (struct value){.kind = VALUE_FLOAT, .real = lua_tonumber(lua, index)};
    } else if (lua_isboolean(lua, index)) {
        value = (struct value){.kind = VALUE_BOOL, .boolean = lua_toboolean(lua, index)};
    }
    return value;
}

static int host_test(lua_State *lua)
{
    struct value test = scalar_at(lua, 1), value = scalar_at(lua, 2);
    return give_boolean(lua, match_test(&test, &value));
}

static int host_flood(lua_State *lua)
{
    struct string_list sentences = {0};
    char first[512] = "";
    if (provider_floods_list(luaL_checkstring(lua, 1), &sentences) && sentences.count)
        text_put(first, sizeof first, sentences.items[0]);
    string_list_free(&sentences);
    return give_text(lua, first[0] ? first : NULL);
}

static int host_line(lua_State *lua)
{
    return give_integer(lua, sandbox_script_line(lua));
}

static struct source_spec check_source(lua_State *lua)
{
    static const char *const kinds[SOURCE_KIND_COUNT + 1] = {"on", "span", "metric", "tail", NULL};
    return (struct source_spec){(enum source_kind)luaL_checkoption(lua, 1, NULL, kinds), luaL_checkstring(lua, 2),
                                luaL_optinteger(lua, 3, 0), NULL};
}

static void set_flag(lua_State *lua, const char *name, bool flag)
{
    lua_pushboolean(lua, flag);
    lua_setfield(lua, -2, name);
}

static void set_names(lua_State *lua, const char *name, const char *const *names)
{
    if (!names)
        return;
    lua_newtable(lua);
    for (lua_Integer i = 0; names[i]; i++) {
        lua_pushstring(lua, names[i]);
        lua_rawseti(lua, -2, i + 1);
    }
    lua_setfield(lua, -2, name);
}

static int host_describe(lua_State *lua)
{
    struct source_spec spec = check_source(lua);
    struct source_info info;
    struct error err;
    if (!source_describe(&spec, &info, &err))
        return refuse(lua, &err);
    lua_newtable(lua);
    set_flag(lua, "is_active", info.is_active);
    set_flag(lua, "is_derived", info.is_derived);
    set_flag(lua, "is_per_process", info.is_per_process);
    set_names(lua, "fields", info.fields);
    set_names(lua, "stop_fields", info.stop_fields);
    set_names(lua, "causes", info.causes);
    lua_pushstring(lua, info.unit);
    lua_setfield(lua, -2, "unit");
    lua_pushstring(lua, info.noun);
    lua_setfield(lua, -2, "noun");
    return 1;
}

static int host_subscribe(lua_State *lua)
{
    struct engine *engine = engine_of(lua);
    struct source_spec spec = check_source(lua);
    struct source_info info;
    struct error err;
    if (engine->subscription_count == WIRE_MAX_SUBSCRIPTIONS)
        return luaL_error(lua, "a script has at most %d sources; split it", WIRE_MAX_SUBSCRIPTIONS);
    if (!ARRAY_RESERVE(engine->subscriptions, engine->subscription_capacity, engine->subscription_count + 1))
        return luaL_error(lua, "the worker ran out of memory");
    struct subscription *subscription = &engine->subscriptions[engine->subscription_count];
    if (!source_describe(&spec, &info, &err) ||
        (info.is_derived && !deriver_create(&spec, &subscription->deriver, &err)))
        return luaL_error(lua, "%s", err.message);
    if (spec.kind == SOURCE_SPAN && !(subscription->span_name = text_copy(spec.name)))
        return luaL_error(lua, "the worker ran out of memory");
    return give_integer(lua, (int64_t)engine->subscription_count++);
}

static uint16_t check_rule(lua_State *lua, int index)
{
    lua_Integer rule = luaL_checkinteger(lua, index);
    luaL_argcheck(lua, rule >= 0 && rule < WIRE_MAX_RULES, index, "no such rule");
    return (uint16_t)rule;
}

static struct subscription *check_subscription(lua_State *lua)
{
    struct engine *engine = engine_of(lua);
    size_t id = (size_t)luaL_checkinteger(lua, 1);
    luaL_argcheck(lua, id < engine->subscription_count, 1, "no such subscription");
    return &engine->subscriptions[id];
}

static int host_listen(lua_State *lua)
{
    struct subscription *subscription = check_subscription(lua);
    luaL_argcheck(lua, !engine_of(lua)->is_loaded, 1, "the script has loaded");
    struct listener listener = {
        .rule = check_rule(lua, 2), .is_counted = lua_toboolean(lua, 3), .needs_stops = lua_toboolean(lua, 5)};
    luaL_checktype(lua, 4, LUA_TFUNCTION);
    lua_settop(lua, 4);
    if (!ARRAY_RESERVE(subscription->listeners, subscription->listener_capacity, subscription->listener_count + 1))
        return luaL_error(lua, "the worker ran out of memory");
    listener.function = luaL_ref(lua, LUA_REGISTRYINDEX);
    subscription->listeners[subscription->listener_count++] = listener;
    return 0;
}

static int host_filter_spans(lua_State *lua)
{
    struct subscription *subscription = check_subscription(lua);
    struct span_reader reader = {.limit = luaL_checkinteger(lua, 3), .skips_streams = lua_toboolean(lua, 4)};
    struct buffer text = {0};
    json_bridge_append(&text, lua, 2);
    json_t *matches = json_loadb((const char *)text.data, text.size, 0, NULL);
    reader.matches = matches;
    bool is_added = matches && span_filter_add_reader(&subscription->filter, &reader, NULL);
    json_decref(matches);
    buffer_free(&text);
    return is_added ? give_integer(lua, (int64_t)span_filter_reader_count(subscription->filter) - 1) : 0;
}

static int host_take_tally(lua_State *lua)
{
    struct span_tally tally =
        span_filter_take_tally(check_subscription(lua)->filter, (size_t)luaL_checkinteger(lua, 2));
    lua_pushinteger(lua, (lua_Integer)tally.spans);
    lua_pushinteger(lua, (lua_Integer)tally.matched);
    return 2;
}

static int host_now(lua_State *lua)
{
    return give_integer(lua, engine_of(lua)->now);
}

static int host_wake(lua_State *lua)
{
    struct engine *engine = engine_of(lua);
    int64_t time = luaL_checkinteger(lua, 1);
    engine->deadline = LESSER(engine->deadline, time);
    return 0;
}

static int host_count_seen(lua_State *lua)
{
    outbox_count(COUNTER_SEEN, check_rule(lua, 1), 1);
    return 0;
}

static int host_count_evicted(lua_State *lua)
{
    uint16_t running = sandbox_rule() == WIRE_NO_RULE ? 0 : sandbox_rule();
    outbox_count(COUNTER_EVICTED, lua_isnil(lua, 1) ? running : check_rule(lua, 1),
                 (uint64_t)luaL_checkinteger(lua, 2));
    return 0;
}

static int host_may_fire(lua_State *lua)
{
    struct engine *engine = engine_of(lua);
    uint16_t rule = check_rule(lua, 1);
    bool may = engine->limits.is_replay || allowance_take(&engine->rules[rule].firings, engine->now, 1);
    if (!may)
        outbox_count(COUNTER_THROTTLED, rule, 1);
    return give_boolean(lua, may);
}

static int host_fire(lua_State *lua)
{
    enum { RULE = 1, TIME, EARLIEST, SCORE, REASON, OPTIONS, EVIDENCE, TOPIC };
    struct wire_firing firing = {
        .rule = check_rule(lua, RULE),
        .time = luaL_checkinteger(lua, TIME),
        .earliest = luaL_checkinteger(lua, EARLIEST),
        .score = luaL_optnumber(lua, SCORE, 0),
        .is_uncertain = engine_of(lua)->is_uncertain,
    };
    size_t reason_size, topic_size;
    const char *topic = luaL_optlstring(lua, TOPIC, NULL, &topic_size);
    firing.topic = topic ? (uint32_t)XXH3_64bits(topic, topic_size) | 1 : 0;
    const char *reason = luaL_checklstring(lua, REASON, &reason_size);
    struct buffer *body = outbox_begin(WIRE_FIRING);
    buffer_append(body, &firing, sizeof firing);
    outbox_append_text(body, reason, reason_size);
    for (int index = OPTIONS; index <= EVIDENCE; index++) {
        json_bridge_append(body, lua, index);
        buffer_append_u8(body, 0);
    }
    outbox_finish();
    return 0;
}

static int host_record(lua_State *lua)
{
    uint16_t rule = check_rule(lua, 1);
    buffer_append_u16(outbox_begin(WIRE_RECORD), rule);
    outbox_finish();
    return 0;
}

static int host_note(lua_State *lua)
{
    struct engine *engine = engine_of(lua);
    size_t size;
    const char *text = luaL_checklstring(lua, 1, &size);
    if (!engine->limits.is_replay && !allowance_take(&engine->notes, engine->now, 1)) {
        outbox_count(COUNTER_NOTES_LEFT_OUT, 0, 1);
        return 0;
    }
    outbox_append_text(outbox_begin(WIRE_NOTE), text, size);
    outbox_finish();
    return 0;
}

static int require_module(lua_State *lua)
{
    const char *name = luaL_checkstring(lua, 1);
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    int modules = lua_gettop(lua);
    if (lua_getfield(lua, modules, name) != LUA_TNIL)
        return 1;
    const struct embedded_file *file = embedded_find(lua_library_files, lua_pushfstring(lua, "%s.lua", name));
    if (!file)
        return luaL_error(lua, "the library has no module %s", name);
    if (luaL_loadbufferx(lua, file->text, file->size, lua_pushfstring(lua, "=%s", file->name), "t") != LUA_OK)
        return lua_error(lua);
    lua_call(lua, 0, 1);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, modules, name);
    return 1;
}

static void set_integer(lua_State *lua, const char *name, int64_t integer)
{
    lua_pushinteger(lua, integer);
    lua_setfield(lua, -2, name);
}

void host_install(struct engine *engine)
{
    static const luaL_Reg functions[] = {
        {"duration", host_duration},
        {"size", host_size},
        {"rate", host_rate},
        {"duration_text", host_duration_text},
        {"size_text", host_size_text},
        {"suggest", host_suggest},
        {"test", host_test},
        {"flood", host_flood},
        {"line", host_line},
        {"describe", host_describe},
        {"subscribe", host_subscribe},
        {"listen", host_listen},
        {"filter_spans", host_filter_spans},
        {"take_tally", host_take_tally},
        {"hand_over_step", handover_add_step},
        {"hand_over_span", handover_add_span},
        {"now", host_now},
        {"wake", host_wake},
        {"count_seen", host_count_seen},
        {"count_evicted", host_count_evicted},
        {"may_fire", host_may_fire},
        {"fire", host_fire},
        {"record", host_record},
        {"note", host_note},
        {NULL, NULL},
    };
    lua_State *lua = engine->lua;
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    lua_newtable(lua);
    lua_pushlightuserdata(lua, engine);
    luaL_setfuncs(lua, functions, 1);
    set_integer(lua, "memory", (int64_t)engine->limits.lua_memory);
    set_integer(lua, "max_rules", WIRE_MAX_RULES);
    set_integer(lua, "max_conditions", MATCH_MAX_CONDITIONS);
    set_integer(lua, "max_tests", MATCH_MAX_TESTS);
    set_integer(lua, "max_sample_rate", WIRE_MAX_SAMPLE_RATE);
    lua_pushliteral(lua, SANDBOX_CHUNK);
    lua_setfield(lua, -2, "chunk");
    lua_setfield(lua, -2, "host");
    lua_pop(lua, 1);
    lua_register(lua, "require", require_module);
}
