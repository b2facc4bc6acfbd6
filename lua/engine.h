/* engine.h: one loaded script: its subscriptions, its clock, and the calls into the Lua library that run its rules. */
#pragma once
#include "builtin/builtin.h"
#include "lua/allowance.h"
#include "lua/inbox.h"
#include "lua/sandbox.h"
#include "lua/span_filter.h"

struct listener {
    int function; /* A registry reference. */
    uint16_t rule;
    bool is_counted; /* What it gets is what its rule has "seen". */
    bool needs_stops;
};

struct subscription {
    struct deriver *deriver;    /* NULL for a source of raw events. */
    char *span_name;            /* NULL for another kind of source. */
    struct span_filter *filter; /* It is used when each listener has a reader there. */
    struct listener *listeners;
    size_t listener_count, listener_capacity;
    uint64_t starts, stops, evictions;
};

struct engine {
    lua_State *lua;
    struct wire_limits limits;
    int library;            /* A registry reference to main.lua's table. */
    size_t memory_pressure; /* The use at which keyed state has to give way. */
    bool is_loaded;

    struct subscription *subscriptions;
    size_t subscription_count, subscription_capacity;
    struct {
        struct allowance firings;
        uint64_t errors;
        uint32_t ticks; /* Of the watchdog, that came while it ran, since the script began to fall behind. */
        bool is_shed;   /* It is given no events until the script has caught up. */
    } rules[WIRE_MAX_RULES];
    struct allowance notes;
    size_t rule_count;
    bool is_behind;

    int64_t now;      /* The latest time that has been run. */
    int64_t deadline; /* No later than the next deadline. */
    bool needs_proof; /* These four describe the deadline just after engine_find_deadline. */
    uint16_t deadline_rule;
    uint32_t deadline_pid;
    bool is_release;   /* It is only when a span filter hands on a start. */
    bool is_uncertain; /* The deadline being run has passed without proof. */
};

/* Confines the process, runs the script and sends its description. A failure ends the process. */
void engine_load(struct engine *engine, struct cursor body);
void engine_begin(struct engine *engine, int64_t time);
void engine_run_event(struct engine *engine, const struct held_event *event);
/* Makes `deadline` exact. It stays so until something is run. */
void engine_find_deadline(struct engine *engine);
void engine_run_deadline(struct engine *engine, bool is_uncertain);
/* Gives the library the starts that the span filters would hold until then. */
void engine_release_spans(struct engine *engine, int64_t time);
void engine_explain(struct engine *engine, struct cursor body);
/* Tells for how long the work at hand has waited. Far behind, the costliest rule gives way to the others. */
void engine_note_lag(struct engine *engine, int64_t lag);

/* Pushes a function of main.lua, for the caller to add its arguments. A failure of the call ends the process. */
lua_State *engine_prepare_call(struct engine *engine, const char *function);
void engine_call_library(int argument_count);
/* Gives one timed step, counted from 1, the spans that it inherits. False past the last. */
bool engine_resume_step(struct engine *engine, size_t step);

/* host.c: makes `require` find the embedded library, and "host", the functions that it is built on. */
void host_install(struct engine *engine);
