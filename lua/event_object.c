#include "lua/event_object.h"
#include "event/match.h"
#include "event/scalar.h"
#include "format/jsonl/line.h"
#include "lua/wire.h"
#include <lauxlib.h>

#define MAX_CACHED_METATABLES 2048
#define SCHEMA_BOX "schema"
#define SCHEMA_SLOT 1 /* Where a metatable holds its schema's box. */

/* What a name stands for: a payload field's index, or one of these. Header field N is NAME_HEADER - N. */
enum { NAME_FIELDS = -1, NAME_RAW = -2, NAME_HEADER = -3 };

static struct buffer scratch;
static struct {
    int reference; /* Of a table from a schema's serial to its metatable. */
    size_t count;
} cache = {LUA_NOREF, 0};
/* Events come in runs of one type, so the latest metatable also has a place of its own in the registry. */
static struct {
    int reference;
    uint64_t serial;
} latest;

static void push_value(lua_State *lua, const struct value *value);

static void push_collection(lua_State *lua, struct value_walk walk)
{
    luaL_checkstack(lua, 3, "reading a nested field");
    lua_newtable(lua);
    const char *name;
    struct value member;
    for (lua_Integer position = 1; value_next(&walk, &name, &scratch, &member); position++) {
        push_value(lua, &member);
        if (name)
            lua_setfield(lua, -2, name);
        else
            lua_rawseti(lua, -2, position);
    }
}

static void push_value(lua_State *lua, const struct value *value)
{
    switch (value->kind) {
    case VALUE_BOOL:
        lua_pushboolean(lua, value->boolean);
        break;
    case VALUE_INT:
        lua_pushinteger(lua, value->integer);
        break;
    case VALUE_FLOAT:
        lua_pushnumber(lua, value->real);
        break;
    case VALUE_TEXT:
        lua_pushlstring(lua, value->text.data, value->text.size);
        break;
    case VALUE_LIST:
    case VALUE_MAP:
        push_collection(lua, value->items);
        break;
    default:
        lua_pushnil(lua);
    }
}

static void push_raw(lua_State *lua, const struct event *event)
{
    buffer_clear(&scratch);
    for (uint32_t i = 0; i < event->payload_size; i++)
        buffer_printf(&scratch, "%02x", event->payload[i]);
    lua_pushstring(lua, buffer_text(&scratch));
}

/* Upvalues: the table of names, and the schema. The metatable is hidden, so the first argument is always ours. */
static int read_name(lua_State *lua)
{
    if (lua_rawget(lua, lua_upvalueindex(1)) == LUA_TNIL)
        return 1;
    lua_Integer meaning = lua_tointeger(lua, -1);
    const uint8_t *packed = lua_touserdata(lua, 1);
    struct schema *schema = lua_touserdata(lua, lua_upvalueindex(2));
    uint32_t size;
    int64_t integer;
    const uint8_t *payload = wire_event_payload(packed, &size);
    if (meaning >= 0 && scalar_plain_integer(&schema->fields[meaning], payload, size, &integer)) {
        lua_pushinteger(lua, integer);
        return 1;
    }
    struct event event;
    struct value value;
    wire_view_event(packed, schema, &event);
    if (meaning == NAME_FIELDS)
        push_collection(lua, event_fields(&event));
    else if (meaning == NAME_RAW)
        push_raw(lua, &event);
    else if (meaning == NAME_HEADER - HEADER_PID && event.pid == EVENT_NO_ID)
        lua_pushinteger(lua, 0); /* So that a rule which builds a key from it can be tried with `emit`. */
    else if (meaning >= 0 ? event_field_at(&event, (uint32_t)meaning, &scratch, &value)
                          : event_header_field(&event, (enum header_field)(NAME_HEADER - meaning), &scratch, &value))
        push_value(lua, &value);
    else
        lua_pushnil(lua);
    return 1;
}

static int refuse_write(lua_State *lua)
{
    return luaL_error(lua, "an event cannot be changed; keep your own values in a table");
}

static int to_text(lua_State *lua)
{
    static struct buffer line;
    struct event event;
    buffer_clear(&line);
    if (event_object_view(lua, 1, &event))
        jsonl_append_event(&line, &event, &scratch);
    lua_pushstring(lua, buffer_text(&line));
    return 1;
}

static int release_schema(lua_State *lua)
{
    schema_release(*(struct schema **)lua_touserdata(lua, 1));
    return 0;
}

static void push_schema_box(lua_State *lua, struct schema *schema)
{
    *(struct schema **)lua_newuserdatauv(lua, sizeof(struct schema *), 0) = schema_retain(schema);
    if (luaL_newmetatable(lua, SCHEMA_BOX)) {
        lua_pushcfunction(lua, release_schema);
        lua_setfield(lua, -2, "__gc");
    }
    lua_setmetatable(lua, -2);
}

static void define_name(lua_State *lua, const char *name, lua_Integer meaning)
{
    lua_pushinteger(lua, meaning);
    lua_setfield(lua, -2, name);
}

/* Later definitions win: the header's over the payload's, and of two fields with one name, the first. */
static void push_names(lua_State *lua, const struct schema *schema)
{
    lua_newtable(lua);
    for (uint32_t i = schema->field_count; i-- > 0;)
        if (schema->fields[i].name)
            define_name(lua, schema->fields[i].name, i);
    for (int header = 0; header < HEADER_FIELD_COUNT; header++)
        define_name(lua, header_field_names[header], NAME_HEADER - header);
    define_name(lua, "fields", NAME_FIELDS);
    if (schema->is_raw)
        define_name(lua, "raw", NAME_RAW);
}

static void push_new_metatable(lua_State *lua, struct schema *schema)
{
    static const luaL_Reg methods[] = {{"__newindex", refuse_write}, {"__tostring", to_text}, {NULL, NULL}};
    lua_newtable(lua);
    luaL_setfuncs(lua, methods, 0);
    push_schema_box(lua, schema);
    lua_rawseti(lua, -2, SCHEMA_SLOT);
    push_names(lua, schema);
    lua_pushlightuserdata(lua, schema);
    lua_pushcclosure(lua, read_name, 2);
    lua_setfield(lua, -2, "__index");
    lua_pushliteral(lua, "event");
    lua_setfield(lua, -2, "__name");
    lua_pushliteral(lua, "event");
    lua_setfield(lua, -2, "__metatable");
}

static void push_cache(lua_State *lua)
{
    if (cache.reference == LUA_NOREF || cache.count >= MAX_CACHED_METATABLES) {
        luaL_unref(lua, LUA_REGISTRYINDEX, cache.reference);
        lua_newtable(lua);
        cache.reference = luaL_ref(lua, LUA_REGISTRYINDEX);
        cache.count = 0;
    }
    lua_rawgeti(lua, LUA_REGISTRYINDEX, cache.reference);
}

static void make_latest(lua_State *lua, struct schema *schema)
{
    push_cache(lua);
    if (lua_rawgeti(lua, -1, (lua_Integer)schema->serial) == LUA_TNIL) {
        lua_pop(lua, 1);
        push_new_metatable(lua, schema);
        lua_pushvalue(lua, -1);
        lua_rawseti(lua, -3, (lua_Integer)schema->serial);
        cache.count++;
    }
    if (latest.serial)
        lua_rawseti(lua, LUA_REGISTRYINDEX, latest.reference);
    else
        latest.reference = luaL_ref(lua, LUA_REGISTRYINDEX);
    latest.serial = schema->serial;
    lua_pop(lua, 1);
}

void event_object_push(lua_State *lua, struct schema *schema, const uint8_t *packed, size_t size)
{
    if (schema->serial != latest.serial)
        make_latest(lua, schema);
    memcpy(lua_newuserdatauv(lua, size, 0), packed, size);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, latest.reference);
    lua_setmetatable(lua, -2);
}

void event_object_forget(lua_State *lua, const struct schema *schema)
{
    push_cache(lua);
    lua_pushnil(lua);
    lua_rawseti(lua, -2, (lua_Integer)schema->serial);
    lua_pop(lua, 1);
}

bool event_object_view(lua_State *lua, int index, struct event *out)
{
    const uint8_t *packed = lua_touserdata(lua, index);
    if (!packed || !lua_getmetatable(lua, index))
        return false;
    lua_rawgeti(lua, -1, SCHEMA_SLOT);
    struct schema **box = luaL_testudata(lua, -1, SCHEMA_BOX);
    if (box)
        wire_view_event(packed, *box, out);
    lua_pop(lua, 2);
    return box != NULL;
}
