/* recording.h: tracefs instances recorded into a ring, as a tracer. The kernel's feed and the USDT feed are each one.
 */
#pragma once
#include "session/tracefs/selection.h"
#include "session/tracefs/stored.h"
#include "session/tracefs/trace_folder.h"

#define UNFILTERED_SUFFIX "-io"
/* The share of the buffer memory that the instance with no pid filter gets. */
#define UNFILTERED_SHARE 4

struct recording_plan {
    const struct stored_feed *feed;
    const char *suffix; /* The instance's name is the session plan's and this. */
    uint64_t memory, ring_size;
    bool follows_targets; /* Otherwise the whole machine is recorded. */
    bool kernel_stacks, user_stacks;

    /* Says what to enable. It is called again at each reconfiguration if `can_change`. */
    bool (*select)(const struct session_plan *plan, const struct trace_folder *root, struct selection *out,
                   struct error *err);
    bool can_change;
    /* Removes whatever `select` made, once the instances are gone. May be NULL, and may run on another thread. */
    bool (*undo)(const struct session_plan *plan, const struct trace_folder *root, struct string_list *removed,
                 struct error *err);
};

bool recording_open(const struct recording_plan *plan, struct session_host *host, struct ring *ring,
                    struct tracer **out, struct error *err);
/* A feed_type's flush. */
void recording_flush(struct tracer *tracer, struct string_list *warnings, tracer_done *done, void *context);
/* An inspector's clean_up. Where tracefs cannot be opened, there is nothing of ours to remove. */
bool recording_clean_up(const struct recording_plan *plan, const struct session_plan *session_plan,
                        struct string_list *removed, struct error *err);
/* Fails for a plan that would filter on pids that the agent cannot know. */
bool recording_check_pids(const struct recording_plan *plan, struct error *err);
