/* sources.h: what the agent observes itself: metrics, log lines, the Event Log, and processes' starts and exits.
 * They become the agent's own events (own.h). Use from the loop's thread; only sources_await_settling waits. */
#pragma once
#include "event/event.h"
#include "event/needs.h"
#include "os/targets.h"
#include "source/read_policy.h"

struct sources;

struct sources_host {
    uv_loop_t *loop;
    struct targets *targets;
    const char *folder; /* On the disk that host.disk_free measures. NULL for the working folder. */
    void *context;
    /* Records the event and offers it to the rules. Its time is now. */
    void (*publish)(void *context, const struct event *event);
    /* Adds what the scripts in force may read. */
    void (*add_read_policy)(void *context, struct read_policy *policy);
};

bool sources_open(const struct sources_host *host, struct sources **out, struct error *err);
/* At the start and at each reload; a tail that stays keeps its position. `needs` lasts until the next call. */
bool sources_configure(struct sources *sources, const struct needs *needs, struct error *err);
/* Whether every metric and log has had its first look, or a few seconds for it: what happens from then on is seen. */
bool sources_are_settled(const struct sources *sources);
void sources_await_settling(struct sources *sources);
void sources_close(struct sources *sources); /* Accepts NULL. The loop must run on to free it. */

/* `is_new` is false for the processes that were there at the start. */
void sources_target_added(struct sources *sources, const struct process_info *process, bool is_new);
void sources_target_removed(struct sources *sources, const struct process_info *process);
/* COMMAND's start is published, and its exit only once sources_command_exited gives the status. */
void sources_command_started(struct sources *sources, uint32_t pid, char *const *argv);
void sources_command_exited(struct sources *sources, uint32_t pid, struct process_exit status);

/* The kernel's events on processes, as the tap gets them: not in time order across CPUs. */
bool sources_want(const struct sources *sources, const struct schema *schema);
void sources_observe(struct sources *sources, const struct event *event, bool is_target);
/* The kernel session has delivered all up to this time. Without one, it is now. */
void sources_advance(struct sources *sources, int64_t kernel_time);
/* True while an exit is known and not yet published; the agent waits for that before it ends. */
bool sources_are_pending(const struct sources *sources);
void sources_report(const struct sources *sources, struct string_list *problems, struct string_list *notes);
