/* recording_state.h: what recording.c, which runs a recording, shares with recording_setup.c, which builds it. */
#pragma once
#include "session/tracefs/drain.h"
#include "session/tracefs/pid_filter.h"
#include "session/tracefs/recording.h"

struct recording {
    struct tracer tracer;
    struct recording_plan plan;
    struct session_host *host;
    struct trace_folder root;
    struct instance instances[LANE_COUNT];
    uint64_t cpu_bytes;
    struct selection enabled;
    struct pid_filter filter;
    struct drain drain;

    uv_timer_t timer;
    uv_poll_t poll;
    uv_work_t removal;
    int64_t drained_at, heard_at, tidied_at, lost_at;
    bool is_busy; /* The last drain found much. */
    bool is_stopping;
    uint32_t online_cpus;
    struct error trouble; /* The last failure since the start, for status. */

    /* The flush or the stop that is under way. */
    int64_t flush_until;
    tracer_done *done;
    void *done_context;
};

/* The time on the clock of the kernel's records. */
uint64_t recording_kernel_time(const struct recording *recording, int64_t event_time);

/* These block. After a failure of recording_build, recording_dismantle must follow. */
bool recording_build(struct recording *recording, struct ring *ring, struct error *err);
bool recording_reselect(struct recording *recording, struct error *err);
/* Removes all that was made in the system; the drain must be freed first. It may run on another thread. */
void recording_dismantle(struct recording *recording);
