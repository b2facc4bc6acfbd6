/* session_set.h: this platform's open sessions, addressed as one. */
#pragma once
#include "session/session.h"

#define MAX_SESSIONS 4

struct open_session {
    const struct session_type *type;
    struct tracer *tracer;
};

struct session_set {
    struct open_session items[MAX_SESSIONS];
    size_t count;
    char *kernel_problem;        /* Why recording goes on without the kernel session, or NULL. */
    bool kernel_is_out_of_reach; /* By the nature of the agent's container, which is no fault. */
    size_t stopping;
    tracer_done *stopped;
    void *stopped_context;
};

/* Refuses, with CAUSE_USAGE, a plan that can never work here. It needs no rights and starts nothing. */
bool session_plan_check(const struct session_plan *plan, struct error *err);

/* On failure too, the caller calls session_set_stop. */
bool session_set_open(struct session_set *set, struct session_host *host, struct error *err);
/* Calls done, possibly at once, when all have stopped. The set is empty from this call on. */
void session_set_stop(struct session_set *set, tracer_done *done, void *context);

/* As in tracer.h, for every session. */
bool session_set_reconfigure(struct session_set *set, struct error *err);
void session_set_watchers_changed(struct session_set *set);
void session_set_target_added(struct session_set *set, const struct process_info *process);
void session_set_target_removed(struct session_set *set, const struct process_info *process);
void session_set_record(struct session_set *set, const struct event *event);
struct progress session_set_progress(struct session_set *set, unsigned sessions);
void session_set_barrier(struct session_set *set, unsigned sessions, int64_t time);
void session_set_sample_stacks(struct session_set *set, uint32_t pid);
void session_set_walk_heap(struct session_set *set, struct heap_walk *walk);
bool session_set_is_settled(struct session_set *set);
bool session_set_add_paths(struct session_set *set, struct string_list *paths);
/* The caller frees *out with session_status_free. */
void session_set_status(struct session_set *set, struct session_status *out);
void session_status_free(struct session_status *status);
