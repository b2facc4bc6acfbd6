/* brief_errand.h: a look at another process, which takes microseconds unless that process or its file system is stuck
 * in the kernel. It is short enough for the loop: one that sleeps is left behind after about 250 ms. */
#pragma once
#include "os/errand.h"
#include <stdatomic.h>

/* The first member of a heap object, as in errand.h. The caller sets `work` and `errand.free`, and zeroes the rest. */
struct brief_errand {
    struct errand errand;
    void (*work)(struct brief_errand *brief);
    atomic_int thread; /* While it works. */
    unsigned looks;
};

/* As errand_run. Until one that was left behind returns, those about the same process fail at once. */
bool brief_errand_run(struct brief_errand *brief, uint32_t pid, struct error *err);
