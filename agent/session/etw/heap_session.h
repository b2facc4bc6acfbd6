/* heap_session.h: the targets' native heap allocations, in a ring in memory of their own.
 *
 * Windows has one such session, and it takes its processes when it starts. So it is started again for each new target.
 * The other way, a flag in the registry, would go on slowing that program after a kill. Every call blocks; use from the
 * controller's thread. */
#pragma once
#include "session/etw/rundown.h"

/* A zeroed one is not running. */
struct heap_session {
    bool is_running, has_too_many;
    struct logger_spec spec;
    struct logger_state state;
    struct error failure;
};

/* Starts, restarts or stops it, as the profile and the targets ask, and counts its losses. */
void heap_session_follow(struct heap_session *heap, const struct etw_profile *profile,
                         const struct process_choice *targets);
/* Writes the ring to a new file; false when there is none. What is amiss becomes a warning. */
bool heap_session_save(struct heap_session *heap, const char *path, int64_t timeout, struct string_list *warnings);
/* Adds a sentence for each thing that is amiss. */
void heap_session_describe(const struct heap_session *heap, struct string_list *sentences);
bool heap_session_stop(struct heap_session *heap, struct error *err);
