/* controller.h: the three standing sessions, kept running. Every call blocks; use from one thread at a time.
 * saving.h names what other threads do meanwhile. */
#pragma once
#include "session/etw/heap_session.h"
#include "session/etw/inbox.h"
#include "session/etw/other_sessions.h"
#include "session/etw/recording.h"
#include "session/etw/sampling.h"

#define STANDING_ROLES (ROLE_TAP + 1)

struct saving;

/* Why a session is down, and when it is tried again. */
struct outage {
    struct error cause; /* CAUSE_NONE while the session runs. */
    int64_t retry_at, pause;
    uint32_t restarts;
};

struct controller {
    struct etw_profile *profile;
    char *folder;  /* Of the rings, their history and the cached manifests. */
    bool is_aside; /* It has only files. The sessions of its names are another controller's. */
    struct recording recordings[SESSION_KIND_COUNT];
    struct buffer losses; /* A row of struct loss, for the owner to take. */

    struct inbox *inbox;
    struct consumer *consumer; /* NULL while the tap is down. */
    struct logger_state tap;
    int64_t tap_seen_at;
    struct error tap_narrowed; /* Why the tap has no kernel events. */

    struct outage outages[STANDING_ROLES];
    struct error stack_failure, cache_failure;
    uint32_t stacks_file; /* The kernel's segment for which stacks were last asked; 0 while there are none. */
    struct enabling_outcome enabling;
    struct other_sessions others;
    struct sampling sampling;
    struct heap_session heap;

    SRWLOCK savings_lock;
    struct saving *savings;                   /* Those under way, which keep their files from being removed. */
    struct provider_hosts early_method_hosts; /* The processes in the early rundown. */
};

/* Takes the profile, even on failure. It starts nothing; controller_free follows either way. */
bool controller_init(struct controller *controller, const struct session_plan *plan, struct etw_profile *profile,
                     struct error *err);
void controller_free(struct controller *controller);

/* Takes over the recordings that a dead agent left, and stops its other sessions, each named in `stopped`, if given.
 * Files of a newer format fail with CAUSE_TOO_NEW. */
bool controller_adopt(struct controller *controller, struct string_list *stopped, struct error *err);
/* Replaces any leftovers with new sessions. After a failure, controller_stop removes what was started. */
bool controller_start(struct controller *controller, struct inbox *inbox, struct error *err);
/* Counts losses, starts again what has stopped, and removes history that is no longer needed. */
void controller_poll(struct controller *controller);
/* Takes the profile. Buffers and sizes stay as they were. */
void controller_reconfigure(struct controller *controller, struct etw_profile *profile);
/* recording_cut by whatever means works, at worst by stopping the session and starting it again. */
bool controller_cut(struct controller *controller, enum session_kind kind, struct error *err);
bool controller_is_saving(struct controller *controller);
/* Stops the sessions and removes their files. */
bool controller_stop(struct controller *controller, struct error *err);
/* The same, but the files stay for the next start to recover. */
bool controller_stop_recording(struct controller *controller, struct error *err);

/* These two are in health.c. The first fills in a zeroed status, whose `details` is an empty object. */
void controller_status(const struct controller *controller, struct session_status *status);
json_t *logger_to_json(const struct logger_state *state);
