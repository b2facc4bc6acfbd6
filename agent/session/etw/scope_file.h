/* scope_file.h: whom the recording is meant for, as format/etl/scope.h reads it. It is kept with the rings, so that a
 * recovery hands over no more than the dead agent would have. */
#pragma once
#include "session/etw/rundown.h"

/* Appends the lines for these settings and this profile; none when all processes are wanted. On the loop. */
void scope_file_compose(const struct session_host *host, const struct etw_profile *profile, struct buffer *text);
/* These block. The first takes what was composed. */
bool scope_file_store(const char *ring_folder, const struct buffer *text, struct error *err);
/* Copies it into a snapshot, if there is one, with the targets that run now. */
bool scope_file_save(const char *ring_folder, const struct process_choice *targets, const char *snapshot,
                     struct error *err);
