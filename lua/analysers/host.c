#include "lua/analysers/host.h"
#include "base/embedded.h"
#include "lua/json_bridge.h"
#include "lua/outbox.h"
#include "lua/sandbox.h"

extern const struct embedded_file analyser_files[], analyser_library_files[];

static int push_chunk(lua_State *lua, const struct embedded_file *file)
{
    const char *name = lua_pushfstring(lua, "=%s", file->name);
    return luaL_loadbufferx(lua, file->text, file->size, name, "t") == LUA_OK ? 1 : lua_error(lua);
}

/* require("analysers.library.NAME") */
static int require_module(lua_State *lua)
{
    const char *name = luaL_checkstring(lua, 1), *dot = strrchr(name, '.');
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    int modules = lua_gettop(lua);
    if (dot && lua_getfield(lua, modules, name) != LUA_TNIL)
        return 1;
    const struct embedded_file *file =
        dot ? embedded_find(analyser_library_files, lua_pushfstring(lua, "%s.lua", dot + 1)) : NULL;
    if (!file)
        return luaL_error(lua, "there is no module %s", name);
    push_chunk(lua, file);
    lua_call(lua, 0, 1);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, modules, name);
    return 1;
}

/* Returns main.lua's functions, and gives it the built-in analysers. */
static int open_library(lua_State *lua)
{
    lua_register(lua, "require", require_module);
    lua_getglobal(lua, "require");
    lua_pushliteral(lua, "analysers.library.main");
    lua_call(lua, 1, 1);
    for (const struct embedded_file *file = analyser_files; file->name; file++) {
        lua_getfield(lua, 1, "register");
        push_chunk(lua, file);
        lua_call(lua, 2, 0); /* With the name that push_chunk left. */
    }
    return 1;
}

static void call(int argument_count)
{
    struct script_error failure;
    if (!sandbox_call(argument_count, WIRE_NO_RULE, true, &failure))
        outbox_die(failure.line, WIRE_NO_RULE, "%s", failure.text);
}

static int open_sandbox(void)
{
    sandbox_open(&(struct wire_limits){ANALYSIS_LUA_MEMORY, ANALYSIS_PROCESS_MEMORY, ANALYSIS_TIMEOUT, true});
    sandbox_reword("timed out; look for an endless loop or a slow pattern", "out of memory");
    lua_pushcfunction(sandbox_thread(), open_library);
    call(0);
    return luaL_ref(sandbox_thread(), LUA_REGISTRYINDEX);
}

void analysis_host_call(struct cursor body)
{
    static int library = LUA_NOREF;
    if (library == LUA_NOREF)
        library = open_sandbox();
    lua_State *thread = sandbox_thread();
    lua_settop(thread, 0);
    lua_rawgeti(thread, LUA_REGISTRYINDEX, library);
    lua_getfield(thread, 1, cursor_text(&body));
    lua_remove(thread, 1);

    json_error_t fault;
    json_t *argument = json_loadb((const char *)body.at, cursor_left(&body), JSON_ALLOW_NUL, &fault);
    if (!argument)
        outbox_die(0, WIRE_NO_RULE, "the model cannot be read: %s", fault.text);
    json_bridge_push(thread, argument);
    json_decref(argument);
    call(1);
    lua_settop(thread, 1);
    json_bridge_append(outbox_begin(WIRE_EXPLAINED), thread, 1);
    outbox_finish();
}
