/* offline_scripts.h: scripts loaded on a loop of their own, for a command that records nothing. */
#pragma once
#include "script/group.h"

struct offline_scripts {
    uv_loop_t loop;
    struct script_host host; /* The caller fills in all but the loop. */
    struct script **items;
    size_t count;
};

/* On failure too, the caller closes them. */
bool offline_scripts_load(struct offline_scripts *scripts, const struct script_sources *sources, struct error *err);
/* Waits for the workers to end. Accepts scripts that were never loaded. */
void offline_scripts_close(struct offline_scripts *scripts);
