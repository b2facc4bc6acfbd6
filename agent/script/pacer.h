/* pacer.h: tells a worker how far event time has come, and asks the sessions for proof of it. */
#pragma once
#include "script/worker.h"

struct pacer {
    const struct script_host *host;
    unsigned sessions; /* Those that the script reads. */
    int64_t end;       /* Nothing later is run; TIME_NEVER until the script is told to finish. */
    int64_t likely;
    struct {
        int64_t time, since, asked_at;
    } barrier; /* The proof that is being waited for. */
};

struct pacer pacer_make(const struct script_host *host, unsigned sessions);
/* Measures the progress, and returns whether it sent it. With may_send false it only asks for proof. */
bool pacer_advance(struct pacer *pacer, struct worker *worker, int64_t now, bool may_send);
bool pacer_has_reached_end(const struct pacer *pacer, const struct worker *worker);
/* How soon there may be more to tell; TIME_NEVER while the worker waits for nothing. */
int64_t pacer_pause(const struct pacer *pacer, const struct worker *worker, int64_t now);
