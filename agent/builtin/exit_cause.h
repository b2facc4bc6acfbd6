/* exit_cause.h: how a process ended, in the words of process.exit. */
#pragma once
#include "event/builder.h"
#include "os/process.h"

/* Adds `cause`, and `code` or `signal`. Signals are Linux's. `status` is NULL when it is unknown. */
void exit_cause_add_fields(struct event_builder *builder, const struct process_exit *status, bool is_out_of_memory);
