/* ring_session_state.h: an open ring session, shared by its live side and its captures. */
#pragma once
#include "ring/owner.h"
#include "session/ring_session.h"

struct ring_session {
    struct tracer tracer;
    const struct ring_session_type *type;
    struct session_host *host;
    char *stem;
    struct ring *ring;
    struct tracer *feeds[RING_SESSION_MAX_FEEDS]; /* As in the type; NULL where one is not running. */

    /* Reporting the disk's losses. */
    uv_async_t troubled;
    uv_timer_t report_pause;
    struct ring_health reported;
    int64_t reported_at, lagged_at;

    unsigned pin_count; /* Numbers the spill files. */

    /* A flush or the stop: they never overlap. */
    size_t feeds_left;
    struct capture *flushing;
    tracer_done *stopped;
    void *stopped_context;
};

static inline struct ring_session *ring_session_of(struct tracer *tracer)
{
    return (struct ring_session *)tracer;
}

/* Sets what a ring knows of its session's coverage. */
struct coverage coverage_of_extent(const struct ring_extent *extent);
