/* The least that a Lua handler can cost: bare_lua HANDLER calls it with lua_pcall and a new userdata for each event,
 * and prints the CPU nanoseconds for one. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <time.h>

enum { EVENTS = 5000000, FIELDS = 7 };

/* The upvalue maps a field's name to its index. */
static int read_field(lua_State *lua)
{
    const lua_Integer *fields = lua_touserdata(lua, 1);
    lua_rawget(lua, lua_upvalueindex(1));
    lua_pushinteger(lua, fields[lua_tointeger(lua, -1)]);
    return 1;
}

int main(int argc, char **argv)
{
    lua_State *lua = luaL_newstate();
    if (argc != 2 || !lua)
        return 1;
    luaL_openlibs(lua);
    if (luaL_dostring(lua, argv[1]))
        return 1;
    lua_newtable(lua);
    if (luaL_dostring(lua, "return { __syscall_nr = 1 }"))
        return 1;
    lua_pushcclosure(lua, read_field, 1);
    lua_setfield(lua, -2, "__index");

    clock_t start = clock();
    for (int i = 0; i < EVENTS; i++) {
        lua_pushvalue(lua, 1);
        lua_Integer *fields = lua_newuserdatauv(lua, FIELDS * sizeof *fields, 0);
        fields[0] = fields[1] = i;
        lua_pushvalue(lua, 2);
        lua_setmetatable(lua, -2);
        if (lua_pcall(lua, 1, 0, 0) != LUA_OK)
            return 1;
    }
    printf("%f\n", (double)(clock() - start) * 1e9 / CLOCKS_PER_SEC / EVENTS);
    lua_close(lua);
    return 0;
}
