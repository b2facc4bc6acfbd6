/* incident.h: one snapshot in the making, for the files behind incidents.h. */
#pragma once
#include "recorder/incidents.h"
#include "recorder/snapshot_extras.h"
#include "snapshot/rule_limits.h"

enum incident_step {
    INCIDENT_BEGINNING, /* Its folder is being made. */
    INCIDENT_PINNED,    /* It waits for `after`, and then for its turn. */
    INCIDENT_SAVING,
    INCIDENT_GATHERING, /* Its attachments are being found. */
    INCIDENT_SAVED,     /* It waits until the limits that admitted it are on disk. */
    INCIDENT_COMMITTING,
    INCIDENT_HOOKS,
};

struct incident_capture {
    struct capture capture;
    struct incident *incident;
};

/* What a dead agent left. */
struct crash_history {
    struct session_plan plan; /* Its `aside` says where. */
    const struct session_type *types[MAX_SESSIONS];
    size_t count; /* 0 when there is none. */

    /* Once it is set aside. */
    uint64_t bytes;
    int64_t due, pause;
    struct error obstacle;
};

struct incident {
    struct incident *next;
    struct incidents *incidents;
    enum incident_step step;
    enum snapshot_kind kind;
    bool is_full; /* A log has stopped growing, so no more firings join. */
    int64_t due, end;
    uint64_t bytes, limits_version;

    struct firing *firings;
    size_t firing_count, firing_capacity;
    uint64_t firings_left_out;
    struct snapshot_waiter *waiters;
    size_t waiter_count, waiter_capacity;

    struct incident_capture captures[MAX_SESSIONS];
    size_t outstanding; /* Sessions that are saving; later, hooks that are running. */
    struct coverage coverage[SESSION_KIND_COUNT];
    struct string_list warnings, failed_hooks;
    struct snapshot_extras extras;

    struct crash_history *history; /* Of a recovered one. */

    uv_work_t work;
    char *folder; /* Unfinished until the commit. */
    struct error error;
};

struct incidents {
    uv_timer_t timer;
    struct recorder *recorder;
    struct store *store;
    struct incident *first;
    int64_t cutoff; /* Of incidents_hurry, or TIME_NEVER. */
    struct crash_history waiting[SESSION_MAX_ASIDE];

    struct rule_limits *limits;
    char *limits_path;
    uint64_t limits_version, limits_saved_version, limits_saving_version; /* The last is 0 while none is saving. */
    uv_work_t limits_work;
    struct buffer limits_bytes;
    struct error limits_draft_error, limits_error;

    uint64_t saved, failed;
    char *latest;
    int64_t failed_at;
    uint64_t failed_bytes, failed_free_bytes; /* What it needed, and what was free. */
    json_t *paused;                           /* By rule: until when it may not try again. */
    struct error failure;                     /* Of the latest snapshot; its cause is CAUSE_NONE after a success. */
};

/* incident.c */
struct incident *incident_create(struct incidents *incidents, enum snapshot_kind kind, const struct firing *firing);
bool incident_add_firing(struct incident *incident, const struct firing *firing);
/* Takes over what one session saved, or its failure. */
void incident_take_capture(struct incident *incident, struct capture *capture);
/* Adds the warnings that follow from its coverage and firings. */
void incident_review(struct incident *incident);
/* Writes the extras and commits, or abandons after a failure. It blocks, and touches nothing but the incident. */
void incident_commit(struct incident *incident);
void incident_free(struct incident *incident);

/* incident_steps.c */
void incident_begin(struct incident *incident);
/* Whether a firing now would lie beyond the end of a log. If so the incident waits for its `after` no longer. */
bool incident_end_if_full(struct incident *incident);
/* Moves every incident on as far as it can go now. */
void incidents_advance(struct incidents *incidents);
void incidents_advance_soon(struct incidents *incidents); /* The same, from the timer. */
/* Logs and counts how a committed incident ended, and starts its hooks. */
void incident_conclude(struct incident *incident);
/* Tells its waiters, takes it off the list and frees it. */
void incident_finish(struct incident *incident);

/* recovery.c */
/* While no incident is being saved: tries a history that waits, if one is due. Returns when to call it again. */
int64_t recovery_retry(struct incidents *incidents);
void recovery_report(const struct incidents *incidents, struct string_list *problems);

/* incidents.c */
void incidents_refund(struct incidents *incidents, const struct incident *incident);
