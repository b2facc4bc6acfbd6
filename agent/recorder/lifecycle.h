/* lifecycle.h: the state of one run, for start.c, which builds it up, and stop.c, which takes it down. */
#pragma once
#include "recorder/state.h"

enum run_phase {
    PHASE_SETTLING, /* The first attachments are under way; commands wait. */
    PHASE_RECORDING,
    PHASE_AWAITING_COMMAND, /* It has been asked to end, and its last events are still wanted. */
    PHASE_AWAITING_EXITS,
    PHASE_FINISHING_RULES,
    PHASE_FINISHING_SNAPSHOTS,
    PHASE_REMOVING_SESSIONS,
    PHASE_AWAITING_HOOKS,
    PHASE_ENDED,
};

struct run {
    struct recorder recorder;
    enum run_phase phase;
    int64_t phase_deadline;
    uv_timer_t phase_timer, chore_timer;
    uv_prepare_t before_waiting;

    struct file lock;
    struct agent_log *log;
    struct control_server *control;
    struct service *service;
    struct observer process_observer;

    bool has_scanned;
    bool command_has_ended;
    bool is_impatient; /* No `after` is waited for: the target has ended, or the user has asked twice. */
    uint64_t failures_before_stop;
    int status;
};

/* Looks again, every few milliseconds, whether the phase is over. */
void run_watch_phase(struct run *run);
/* The service's request to stop, which is passed on to COMMAND first. */
void run_on_stop_signal(void *context, int signal, bool reached_command);
/* Takes down a run that failed to start, or one that has ended, and runs the loop until all is freed. */
void run_release(struct run *run);
