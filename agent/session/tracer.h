/* tracer.h: the live side of anything that produces events. Every call is made, and every callback given, on the
 * loop's thread, and none may block. */
#pragma once
#include "config/settings.h"
#include "event/coverage.h"
#include "event/tap.h"
#include "os/targets.h"
#include "session/heap_walk.h"
#include <jansson.h>

struct command;

/* What is to be recorded. It outlives whatever it is given to. */
struct session_plan {
    const struct settings *settings;
    const struct needs *needs;
    /* "flightrec-" and a hash of the agent's folder: every session, instance and probe group is named from it. */
    char name[32];
    bool has_targets;     /* By --target, --pid or a COMMAND. */
    const uint32_t *pids; /* Those of --pid. */
    size_t pid_count;
    bool has_family; /* By --pid or a COMMAND, so that a target may have any name. */
    unsigned aside;  /* For leftovers: 0 means those in the sessions' own place, and n the nth that were set aside. */
    unsigned watchers[SESSION_KIND_COUNT]; /* How many `watch` commands want all that a session records. */
};

/* Fills in `name` from the settings. */
struct session_plan session_plan_make(const struct settings *settings, const struct needs *needs, bool has_targets);
/* What the names of its leftovers end in: "" unless they were set aside. */
const char *session_plan_aside_name(const struct session_plan *plan);

/* As a cause, or as the kernel group of that name. */
bool session_needs_samples(const struct needs *needs);

/* What the recorder lends to its sessions. */
struct session_host {
    uv_loop_t *loop;
    struct session_plan plan;
    struct tap *tap;
    struct targets *targets;
    struct command *command; /* NULL without a COMMAND. It is held until every session is open. */
    bool leaves_history;     /* At `stop`: what was recorded stays, for the next start to recover. */
    /* Reports a loss as soon as it is known. The recorder logs it and records it as an event. */
    void (*lost)(struct session_host *host, const struct loss *loss);
    /* Records at once the losses that are being held back to be joined. */
    void (*record_losses)(struct session_host *host);
    /* Tells what a cause has cost a process, where the tap does not see its events. May be NULL. */
    void (*note_cost)(struct session_host *host, enum record_kind kind, uint32_t pid, int64_t cpu_time);
    /* Call after offering a batch to the tap, or when progress has moved for another reason. */
    void (*progressed)(struct session_host *host);
};

/* Several tracers add to one of these. */
struct session_status {
    struct coverage coverage[SESSION_KIND_COUNT];
    struct traffic traffic[SESSION_KIND_COUNT]; /* From a session whose tap does not see all of it; else zero. */
    struct string_list problems; /* Sentences, each with what to do. Any of them makes the agent degraded. */
    struct string_list notes;    /* Sentences that are worth knowing and no fault. */
    json_t *processes;           /* An array of those attached: {"pid", "name"}, and more if useful. */
    json_t *details;             /* An object, for what only one back end knows. */
};

struct tracer;
typedef void tracer_done(void *context);

/* Any of these but stop may be NULL. */
struct tracer_ops {
    /* The plan's needs have changed. Nothing that both the old and the new ones name may be missed. */
    bool (*reconfigure)(struct tracer *tracer, struct error *err);
    /* The plan's watchers have changed. */
    void (*watchers_changed)(struct tracer *tracer);
    void (*target_added)(struct tracer *tracer, const struct process_info *process);
    void (*target_removed)(struct tracer *tracer, const struct process_info *process);
    /* Records one of the agent's own events, if those are this tracer's job. The recorder offers it to the tap. */
    void (*record)(struct tracer *tracer, const struct event *event);
    /* Lowers the two times to what this tracer can vouch for, in the sessions that `sessions` names. */
    void (*progress)(struct tracer *tracer, unsigned sessions, struct progress *progress);
    /* Asks that `proven` reach `time`, which has passed, soon. Called often; the tracer limits its own rate. */
    void (*barrier)(struct tracer *tracer, unsigned sessions, int64_t time);
    /* Records one stack of each managed thread of that process, soon. The next flush waits for them. */
    void (*sample_stacks)(struct tracer *tracer, uint32_t pid);
    /* Takes the request, if it is the one that attaches to .NET processes. */
    void (*walk_heap)(struct tracer *tracer, struct heap_walk *walk);
    /* False while the first attachments are still under way, for a bounded time. */
    bool (*is_settled)(struct tracer *tracer);
    void (*status)(struct tracer *tracer, struct session_status *status);
    /* Adds the files and folders that it cannot record without. False when out of memory. */
    bool (*add_paths)(struct tracer *tracer, struct string_list *paths);
    /* Removes all that it made in the system, within snapshots.timeout; frees itself; then calls done. */
    void (*stop)(struct tracer *tracer, tracer_done *done, void *context);
};

/* Each tracer's state begins with this. */
struct tracer {
    const struct tracer_ops *ops;
};
