/* process_lines.h: the agent's own word on which process had a pid, for recordings with no kernel events to tell. */
#pragma once
#include "base/buffer.h"
#include "os/process.h"

/* Appends a line for process_cache. `until` is when the process was found to have ended, or TIME_NEVER. */
void process_lines_add(struct buffer *lines, const struct process_info *process, int64_t until);
/* The same for each process that is running and can be read. Blocks. */
bool process_lines_add_all(struct buffer *lines, struct error *err);
