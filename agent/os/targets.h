/* targets.h: which processes are recorded, followed as they come and go. Use from the loop's thread.
 * The agent and its own helpers are never targets. */
#pragma once
#include "base/string_list.h"
#include "os/container.h"
#include "os/process.h"
#include <uv.h>

struct targets;

struct target_choice {
    const struct string_list *globs; /* Whole process names, or as in container_is_target. */
    const uint32_t *pids;            /* These processes and their descendants. */
    size_t pid_count;
    bool has_command; /* targets_follow_family will be called. */
};

struct target_listener {
    void *context;
    /* Also called again for a target whose name changed, as after exec. */
    void (*added)(void *context, const struct process_info *process);
    void (*removed)(void *context, const struct process_info *process);
};

/* An empty choice means every process. Nothing is reported until targets_scan. Fails for a pid that does not exist. */
bool targets_open(uv_loop_t *loop, const struct target_choice *choice, struct target_listener listener,
                  struct targets **out, struct error *err);
void targets_close(struct targets *targets); /* Accepts NULL. The loop must run once more to free it. */

/* Looks at the machine now, and from then on by a timer. */
void targets_scan(struct targets *targets);
/* Looks at one process now, for a caller that knows it has started, changed or ended. */
void targets_examine(struct targets *targets, uint32_t pid);
/* Makes `first` and every descendant of `ancestor` a target. The two may be the same process. */
void targets_follow_family(struct targets *targets, uint32_t ancestor, uint32_t first);
/* All the processes that the machine does not list, and that are known to run by other means. Each has a pid that no
 * other process can have. Those of the call before that are left out have ended. */
void targets_set_unseen(struct targets *targets, const struct process_info *processes, size_t count);

/* What a session knows of a target's runtime. It stands in for an exit status that a sidecar cannot learn. */
enum runtime_state { RUNTIME_UNWATCHED, RUNTIME_WATCHED, RUNTIME_ENDED_ABRUPTLY };
void targets_note_runtime(struct targets *targets, uint32_t pid, enum runtime_state state);
enum runtime_state targets_runtime(const struct targets *targets, uint32_t pid);

bool targets_are_everyone(const struct targets *targets);
/* Whether an event from this process concerns the user. name may be NULL. Ended targets count for a while. */
bool targets_include(const struct targets *targets, uint32_t pid, const char *name);
const struct process_info *targets_find(const struct targets *targets, uint32_t pid); /* Live ones only. */
/* The container of a target, also of one that has just ended. For pid 0, what all the live targets have in common. */
struct container targets_container(const struct targets *targets, uint32_t pid);
/* Visits the live targets, from *position = 0 until NULL. */
const struct process_info *targets_next(const struct targets *targets, size_t *position);
/* Adds a sentence for each glob that matches nothing, naming the closest processes that it was compared with. */
void targets_explain_misses(const struct targets *targets, struct string_list *sentences);
