/* errand.h: runs a call that may never return, such as one on a dead share, on a thread that can be left behind.
 * Any thread may use it. */
#pragma once
#include "base/error.h"
#include <stdint.h>

/* The first member of a heap object, which holds all that `work` touches. */
struct errand {
    void (*work)(struct errand *errand);
    void (*free)(struct errand *errand);
    /* Asked when patience runs out; true grants as much again. May be NULL. */
    bool (*is_progressing)(struct errand *errand);
    /* What it waits on. While the same work is stuck on that, or on many others, a new errand fails at once. */
    uint64_t subject;
};

/* True when the work is done: the errand is the caller's again. Otherwise it is freed, now or when the work returns,
 * and the cause is CAUSE_TIMEOUT unless no thread could be started. */
bool errand_run(struct errand *errand, int64_t patience, struct error *err);
