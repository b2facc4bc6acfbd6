/* pid_filter.h: which threads an instance records. The kernel itself adds their new threads and children, and removes
 * those that end. A change makes the kernel wait for every CPU, so later ones are made off the loop's thread. */
#pragma once
#include "session/tracefs/instance.h"
#include "session/tracefs/thread_table.h"
#include <uv.h>

struct pid_filter;

/* The caller zeroes it, and sets the first three members. */
struct pid_filter {
    uv_loop_t *loop;
    const struct instance *instance;
    /* Called after each batch, with its processes. `failure` is NULL if they are now recorded. */
    void (*applied)(struct pid_filter *filter, const struct pid_list *batch, const struct error *failure);
    struct pid_list waiting, batch;
    uv_work_t work;
    struct error failure;
};

/* These two block, and come before any event is enabled. */
void pid_filter_exclude_agent(const struct pid_filter *filter, const struct thread_table *threads);
/* From now on only admitted processes are recorded. `first` is one such, or 0. */
bool pid_filter_restrict(const struct pid_filter *filter, uint32_t first, struct error *err);

bool pid_filter_admit(struct pid_filter *filter, uint32_t pid); /* False when out of memory. */
bool pid_filter_is_busy(const struct pid_filter *filter);
void pid_filter_free(struct pid_filter *filter); /* Not while it is busy. */
