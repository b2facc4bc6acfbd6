/* session.h: a recording that can be pinned and saved. Nothing here assumes that the agent owns the circular file,
 * that the tap sees every recorded event, or that a session is saved as one file. */
#pragma once
#include "session/tracer.h"

#define SESSION_MAX_CAPTURES 6 /* Four for this host's own snapshots, and two for other hosts' requests. */
#define SESSION_MAX_ASIDE 2

/* One session's part in one snapshot. The incident owns it, and reads its results only between the steps. */
struct capture {
    const struct session_type *type;
    /* The unfinished snapshot, from `flush` on. Leave only finished logs there; the store syncs them. */
    const char *folder;
    bool is_immediate; /* From `flush` on: that followed `pin` at once, so nothing of note lies between them. */
    void *state;       /* The session's own. It stays NULL when `pin` fails, and no other step follows. */

    struct coverage coverage[SESSION_KIND_COUNT]; /* Of the saved logs. */
    struct string_list warnings;                  /* Sentences: steps that timed out, what is missing and why. */
    struct error error;                           /* Set when the logs could not be written: no snapshot. */
    struct error shortfall;                       /* Set when a log is missing, and the snapshot is still saved. */
    void (*done)(struct capture *capture);
};

struct session_type {
    const char *name;
    unsigned sessions; /* SESSION_BIT of each kind that it records. */

    /* These two are called before `open`, with the folder locked, and may block. They deal with what a dead agent
     * left. `recover` writes it into the capture and leaves it in place; `open` then replaces it.
     * Leftovers in a newer format fail with CAUSE_TOO_NEW, here and in `open`. */
    bool (*has_leftovers)(const struct session_type *type, const struct session_plan *plan, bool *out,
                          struct error *err);
    bool (*recover)(const struct session_type *type, const struct session_plan *plan, struct capture *capture,
                    struct error *err);
    /* Removes them without opening the session. May be NULL. */
    bool (*discard)(const struct session_type *type, const struct session_plan *plan, struct error *err);
    /* Moves leftovers that could not be saved out of the way of `open`, or their newest part where room is short.
     * The calls above then reach them through a plan with this `aside`, from 1, also from another thread while the
     * session is open. May be NULL, and they are then given no such plan. */
    bool (*set_aside)(const struct session_type *type, const struct session_plan *plan, unsigned aside,
                      struct error *err);
    /* With set_aside: an upper bound on the bytes that `recover` would write. */
    uint64_t (*leftovers_size)(const struct session_type *type, const struct session_plan *plan);

    /* Recording has begun when it returns; target_added follows for each target. May block.
     * A clean stop leaves nothing that has_leftovers would report. */
    bool (*open)(const struct session_type *type, struct session_host *host, struct tracer **out, struct error *err);

    /* An upper bound on the bytes that a snapshot taken now would need. */
    uint64_t (*snapshot_size)(struct tracer *session);
    /* Makes the history so far safe from being overwritten, without waiting; recording goes on.
     * Up to SESSION_MAX_CAPTURES may be pinned at once. They are flushed and written one at a time. */
    void (*pin)(struct tracer *session, struct capture *capture);
    /* Between `pin` and `flush`: whether what is recorded now no longer fits in the capture. May be NULL. */
    bool (*is_full)(const struct capture *capture);
    /* Brings in all that has happened until now, with metadata, ends the capture there, and calls capture->done,
     * possibly at once. Each wait on a traced process ends after snapshots.timeout. */
    void (*flush)(struct tracer *session, struct capture *capture);
    /* Writes the logs of a flushed capture. It blocks, on another thread. */
    void (*write)(struct capture *capture);
    /* Lets go of the pinned past, written or not, and calls capture->done, possibly at once. */
    void (*release)(struct capture *capture);
};

/* This platform's sessions, in the order of opening; NULL-ended. With kernel.enabled = no, one that records only
 * the kernel is left out by the recorder, and with `auto` its failure to open is a problem and not the end. */
extern const struct session_type *const platform_sessions[];
