/* ring_folder.h: the folder that ETW writes in. It is named after the sessions, so agents may share agent.ring_dir.
 * Every call blocks. */
#pragma once
#include "session/tracer.h"

#define RING_FOLDER_EARLY_METHODS "methods.etl"

/* A new string, or NULL. Leftovers that were set aside have a folder of their own. */
char *ring_folder_path(const struct session_plan *plan);
/* Fails with CAUSE_TOO_NEW when a later release wrote the folder. One that is missing passes. */
bool ring_folder_check_format(const char *folder, struct error *err);
bool ring_folder_create(const char *folder, struct error *err);
/* Removes all that it can. A file stays while someone has it open through a snapshot's hard link. */
void ring_folder_remove(const char *folder);
/* Whether it was created and not removed. Files that merely stayed are no one's history. */
bool ring_folder_is_in_use(const char *folder);
