/* heap_walk.h: a request that a .NET process collect its garbage and list what survives. It pauses meanwhile. */
#pragma once
#include "format/clr/heap_graph.h"

/* The caller sets the first group and zeroes the rest. It lasts until `done`. */
struct heap_walk {
    uint32_t pid;
    int64_t deadline;
    void (*done)(struct heap_walk *walk); /* From the loop, and never at once. Only if a tracer has taken it. */

    bool is_taken;
    struct heap_graph *graph; /* The caller frees it. May be NULL after a failure. */
    int64_t time;
    struct error failure; /* Why some or all of the objects are missing. */
    struct heap_walk *next;
};
