/* thread_times.h: what the scheduler has counted for a thread since it started. */
#pragma once
#include "os/linux/procfs.h"
#include <stdlib.h>

struct thread_times {
    int64_t running, queued; /* On a CPU, and waiting for one. */
    int64_t slices;          /* How often it was given one. */
};

/* Zeros when it has ended, or the kernel does not count. */
static inline struct thread_times thread_times_of(uint32_t tid)
{
    char text[80] = "", *at = text;
    procfs_read_head(tid, "schedstat", text, sizeof text);
    struct thread_times times = {.running = strtoll(at, &at, 10)};
    times.queued = strtoll(at, &at, 10);
    times.slices = strtoll(at, &at, 10);
    return times;
}
