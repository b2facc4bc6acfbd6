#include "lua/sandbox.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "lua/outbox.h"
#include "lua/small_blocks.h"
#include "os/worker_process.h"
#include <lualib.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define TICKS_IN_TIMEOUT 10
#define SHORTEST_TICK (5 * MILLISECOND)
#define LONGEST_TICK (100 * MILLISECOND)
#define DEEPEST_LEVEL_SEARCHED 200
#define SMALL_HEAP (2 * MEGABYTE)
#define YOUNG_PERCENT 50 /* Growth between two minor collections. */

static struct {
    lua_State *state, *thread;
    int thread_reference;
    uint16_t rule;
    size_t used, cap;
    size_t refused; /* The size of a request that was refused, and not granted after Lua's emergency collection. */
    char too_slow[160], too_big[160];
} sandbox;

/* Shared with the watchdog's tick. */
static struct {
    _Atomic(lua_State *) running; /* NULL outside a timed call. */
    atomic_uint ticks;            /* In this call. */
    atomic_bool has_ticked;
    unsigned allowed_ticks;
} watchdog;

uint32_t sandbox_script_line(lua_State *lua)
{
    lua_Debug frame;
    for (int level = 0; level < DEEPEST_LEVEL_SEARCHED && lua_getstack(lua, level, &frame); level++)
        if (lua_getinfo(lua, "Sl", &frame) && frame.currentline > 0 && strcmp(frame.source, "=" SANDBOX_CHUNK) == 0)
            return (uint32_t)frame.currentline;
    return 0;
}

static _Noreturn void die_here(const char *text)
{
    watchdog.running = NULL;
    outbox_die(sandbox.thread ? sandbox_script_line(sandbox.thread) : 0, sandbox.rule, "%s", text);
}

/* Ending the process, instead of raising an error, leaves a script nothing to catch. */
static void interrupt(lua_State *lua, lua_Debug *frame)
{
    (void)frame;
    lua_sethook(lua, NULL, 0, 0);
    if (sandbox.refused)
        die_here(sandbox.too_big);
    if (watchdog.running && watchdog.ticks > watchdog.allowed_ticks)
        die_here(sandbox.too_slow);
}

/* No hook stands while a script behaves, since one would halve its speed. */
static void tick(void)
{
    watchdog.has_ticked = true;
    lua_State *running = watchdog.running;
    if (!running || ++watchdog.ticks <= watchdog.allowed_ticks)
        return;
    /* The hook never ran, so Lua has been inside one C function all this time, and its stack stands still. */
    if (watchdog.ticks > watchdog.allowed_ticks + TICKS_IN_TIMEOUT)
        outbox_die_at_once(sandbox_script_line(running), sandbox.rule, sandbox.too_slow);
    lua_sethook(running, interrupt, LUA_MASKCOUNT, 1);
}

static void *allocate(void *context, void *block, size_t old_size, size_t size)
{
    (void)context;
    size_t others = sandbox.used - (block ? old_size : 0);
    if (size == 0) {
        small_blocks_free(block, old_size);
        sandbox.used = others;
        return NULL;
    }
    void *granted = size > sandbox.cap - others ? NULL : small_blocks_resize(block, size);
    if (!granted) {
        sandbox.refused = size;
        if (sandbox.thread)
            lua_sethook(sandbox.thread, interrupt, LUA_MASKCOUNT, 1);
        return NULL;
    }
    if (size == sandbox.refused)
        sandbox.refused = 0;
    sandbox.used = others + size;
    return granted;
}

/* Outside a call, only an allocation can fail. */
static int panic(lua_State *lua)
{
    (void)lua;
    die_here(sandbox.too_big);
}

static void renew_thread(void)
{
    sandbox.thread = lua_newthread(sandbox.state);
    lua_rawseti(sandbox.state, LUA_REGISTRYINDEX, sandbox.thread_reference);
}

static void open_libraries(lua_State *lua)
{
    static const luaL_Reg libraries[] = {
        {LUA_GNAME, luaopen_base},       {LUA_TABLIBNAME, luaopen_table}, {LUA_STRLIBNAME, luaopen_string},
        {LUA_MATHLIBNAME, luaopen_math}, {LUA_UTF8LIBNAME, luaopen_utf8},
    };
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        luaL_requiref(lua, libraries[i].name, libraries[i].func, true);
        lua_pop(lua, 1);
    }
}

lua_State *sandbox_open(const struct wire_limits *limits)
{
    sandbox.rule = WIRE_NO_RULE;
    sandbox.cap = (size_t)limits->lua_memory;
    snprintf(sandbox.too_slow, sizeof sandbox.too_slow,
             "timed out: one call ran for more than %s (triggers.timeout); look for an endless loop or a slow pattern",
             duration_text(limits->timeout).text);
    snprintf(sandbox.too_big, sizeof sandbox.too_big,
             "out of memory: the script needs more than %s (triggers.memory); keep state in recent(), which forgets",
             size_text(limits->lua_memory).text);

    int64_t period = GREATER(SHORTEST_TICK, LESSER(LONGEST_TICK, limits->timeout / TICKS_IN_TIMEOUT));
    watchdog.allowed_ticks = (unsigned)((limits->timeout + period - 1) / period);
    struct error err;
    if (!worker_watchdog_start(period, tick, &err) || !worker_confine(limits->process_memory, &err))
        die_here(err.message);

    sandbox.state = lua_newstate(allocate, NULL);
    if (!sandbox.state)
        die_here(sandbox.too_big);
    lua_atpanic(sandbox.state, panic);
    open_libraries(sandbox.state);
    lua_pushboolean(sandbox.state, true);
    sandbox.thread_reference = luaL_ref(sandbox.state, LUA_REGISTRYINDEX);
    renew_thread();
    return sandbox.state;
}

void sandbox_reword(const char *too_slow, const char *too_big)
{
    text_put(sandbox.too_slow, sizeof sandbox.too_slow, too_slow);
    text_put(sandbox.too_big, sizeof sandbox.too_big, too_big);
}

lua_State *sandbox_thread(void)
{
    return sandbox.thread;
}

static void describe_error(lua_State *thread, struct script_error *out)
{
    static const char prefix[] = SANDBOX_CHUNK ":";
    out->line = sandbox_script_line(thread);
    if (!lua_isstring(thread, -1)) {
        snprintf(out->text, sizeof out->text, "error() was called with a %s value", luaL_typename(thread, -1));
        return;
    }
    const char *text = lua_tostring(thread, -1);
    if (text_starts_with(text, prefix)) {
        char *end;
        unsigned long line = strtoul(text + sizeof prefix - 1, &end, 10);
        if (text_starts_with(end, ": ")) {
            out->line = (uint32_t)line;
            text = end + 2;
        }
    }
    text_put(out->text, sizeof out->text, text);
}

bool sandbox_call(int argument_count, uint16_t rule, bool is_timed, struct script_error *failure)
{
    int result_count;
    sandbox.rule = rule;
    atomic_store_explicit(&watchdog.ticks, 0, memory_order_relaxed);
    atomic_store_explicit(&watchdog.running, is_timed ? sandbox.thread : NULL, memory_order_release);
    int status = lua_resume(sandbox.thread, NULL, argument_count, &result_count);
    atomic_store_explicit(&watchdog.running, NULL, memory_order_release);

    if (sandbox.refused || status == LUA_ERRMEM)
        die_here(sandbox.too_big);
    if (status == LUA_OK)
        return true;
    describe_error(sandbox.thread, failure);
    renew_thread();
    return false;
}

uint16_t sandbox_rule(void)
{
    return sandbox.rule;
}

/* A small heap is mostly the library, with events that die young: minor collections skip the first, and free the second
 * while it is still in the processor's cache. A large heap is collected in steps, so that no pause is long. */
void sandbox_pace_collector(void)
{
    if (sandbox.used < SMALL_HEAP)
        lua_gc(sandbox.state, LUA_GCGEN, YOUNG_PERCENT, 0);
    else
        lua_gc(sandbox.state, LUA_GCINC, 0, 0, 0);
}

size_t sandbox_memory_used(void)
{
    return sandbox.used;
}

bool sandbox_call_was_ticked(void)
{
    return watchdog.ticks > 0;
}

bool sandbox_has_ticked(void)
{
    return atomic_load_explicit(&watchdog.has_ticked, memory_order_relaxed) &&
           atomic_exchange(&watchdog.has_ticked, false);
}
