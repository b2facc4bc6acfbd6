#include "lua/json_bridge.h"
#include "base/unicode.h"
#include "format/jsonl/line.h"
#include "lua/event_object.h"
#include <inttypes.h>
#include <lauxlib.h>
#include <math.h>

/* Past these, an event is written without its fields, so that no message outgrows the wire. */
#define LARGEST_PAYLOAD ((uint32_t)64 << 10)
#define LARGEST_OUTPUT ((size_t)1 << 20)

static struct buffer scratch;

static void append_string(struct buffer *out, lua_State *lua, int index)
{
    size_t size;
    const char *text = lua_tolstring(lua, index, &size);
    buffer_clear(&scratch);
    utf8_append_repaired(&scratch, text, size);
    jsonl_append_string(out, buffer_text(&scratch), scratch.failed ? 0 : scratch.size);
}

static void append_number(struct buffer *out, lua_State *lua, int index)
{
    if (lua_isinteger(lua, index))
        buffer_printf(out, "%" PRId64, (int64_t)lua_tointeger(lua, index));
    else if (isfinite(lua_tonumber(lua, index)))
        buffer_printf(out, "%.17e", lua_tonumber(lua, index));
    else
        buffer_append_text(out, "null");
}

static void append_array(struct buffer *out, lua_State *lua, int index)
{
    buffer_append_u8(out, '[');
    for (lua_Integer position = 1; lua_rawgeti(lua, index, position) != LUA_TNIL; position++) {
        if (position > 1)
            buffer_append_u8(out, ',');
        json_bridge_append(out, lua, -1);
        lua_pop(lua, 1);
    }
    lua_pop(lua, 1);
    buffer_append_u8(out, ']');
}

static void append_table(struct buffer *out, lua_State *lua, int index)
{
    luaL_checkstack(lua, 4, "writing a nested table");
    bool is_object = false;
    for (lua_pushnil(lua); lua_next(lua, index); lua_pop(lua, 1)) {
        if (lua_type(lua, -2) != LUA_TSTRING || lua_rawlen(lua, index) > 0)
            continue;
        buffer_append_u8(out, is_object ? ',' : '{');
        is_object = true;
        append_string(out, lua, -2);
        buffer_append_u8(out, ':');
        json_bridge_append(out, lua, -1);
    }
    if (is_object)
        buffer_append_u8(out, '}');
    else
        append_array(out, lua, index);
}

static void append_event(struct buffer *out, struct event *event)
{
    if (event->payload_size > LARGEST_PAYLOAD || out->size > LARGEST_OUTPUT)
        event->payload_size = 0;
    jsonl_append_event(out, event, &scratch);
}

void json_bridge_append(struct buffer *out, lua_State *lua, int index)
{
    struct event event;
    index = lua_absindex(lua, index);
    if (lua_type(lua, index) == LUA_TSTRING)
        append_string(out, lua, index);
    else if (lua_type(lua, index) == LUA_TNUMBER)
        append_number(out, lua, index);
    else if (lua_isboolean(lua, index))
        buffer_append_text(out, lua_toboolean(lua, index) ? "true" : "false");
    else if (lua_istable(lua, index))
        append_table(out, lua, index);
    else if (event_object_view(lua, index, &event))
        append_event(out, &event);
    else
        buffer_append_text(out, "null");
}

static void push_container(lua_State *lua, json_t *container)
{
    size_t index;
    const char *key;
    json_t *member;
    luaL_checkstack(lua, 3, "reading nested JSON");
    lua_newtable(lua);
    json_array_foreach (container, index, member) {
        json_bridge_push(lua, member);
        lua_rawseti(lua, -2, (lua_Integer)index + 1);
    }
    json_object_foreach (container, key, member) {
        json_bridge_push(lua, member);
        lua_setfield(lua, -2, key);
    }
}

void json_bridge_push(lua_State *lua, json_t *value)
{
    if (json_is_array(value) || json_is_object(value))
        push_container(lua, value);
    else if (json_is_string(value))
        lua_pushstring(lua, json_string_value(value));
    else if (json_is_integer(value))
        lua_pushinteger(lua, json_integer_value(value));
    else if (json_is_real(value))
        lua_pushnumber(lua, json_real_value(value));
    else if (json_is_boolean(value))
        lua_pushboolean(lua, json_is_true(value));
    else
        lua_pushnil(lua);
}
