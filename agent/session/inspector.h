/* inspector.h: what a back end can tell or do with no agent running: check, doctor, sessions and cleanup. */
#pragma once
#include "session/tracer.h"

/* Worst cases. Each inspector adds its share. */
struct session_cost {
    uint32_t sessions;
    uint64_t system_memory;      /* Held by the kernel; on Windows, not paged. */
    uint64_t paged_memory;       /* ETW buffers that may be paged out. */
    uint64_t process_memory;     /* Held by each traced .NET process. */
    uint64_t agent_memory, disk; /* Snapshots are not included. */
    struct string_list notes;    /* Sentences: what would be recorded, and with what side effects. */
};

struct diagnosis {
    /* `fix` is NULL for a check that passed. */
    void (*report)(struct diagnosis *diagnosis, const char *check, const char *finding, const char *fix);
};

/* Any of these may be NULL. All may block. */
struct inspector {
    /* Needs no rights and starts nothing. Fails, with CAUSE_USAGE, for a plan that can never work here. */
    bool (*estimate)(const struct session_plan *plan, struct session_cost *cost, struct error *err);
    void (*diagnose)(const struct session_plan *plan, struct diagnosis *diagnosis);
    /* Appends an object for each trace session on the machine, whoever made it: "name", "kind", "ours" (this
     * folder's), "memory" and "lost" at least; a "detail" is printed on a line of its own. */
    bool (*survey)(const struct session_plan *plan, json_t *sessions, struct error *err);
    /* Removes what a dead agent of this folder left in the system, and names each thing. The folder is locked.
     * History that the next start would recover is kept. */
    bool (*clean_up)(const struct session_plan *plan, struct string_list *removed, struct error *err);
};

extern const struct inspector *const platform_inspectors[]; /* NULL-ended. */
