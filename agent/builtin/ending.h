/* ending.h: how a process ended, in the words of process.exit. */
#pragma once
#include "event/builder.h"
#include "os/process.h"

struct ending {
    bool is_known; /* Whether `status` is. Its signals are Linux's. */
    struct process_exit status;
    bool is_out_of_memory; /* The kernel chose it as a victim. */
};

/* ok, error, crash, oom, killed or unknown. */
const char *ending_cause(const struct ending *ending);
/* Adds `cause`, and `code` or `signal` where known. */
void ending_add_fields(const struct ending *ending, struct event_builder *builder);
