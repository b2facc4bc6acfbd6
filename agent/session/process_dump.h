/* process_dump.h: a dump of a .NET process, which its runtime writes while the process stands still. Calls block. */
#pragma once
#include "config/settings.h"
#include "os/file.h"
#include "os/process.h"

/* Roughly its size; 0 where none can be taken. This one never waits for the process, so the loop may call it. */
uint64_t process_dump_guess(uint32_t pid, enum collect_kind kind);
/* An upper bound on its size, from the process's memory map. CAUSE_MISSING when the process has ended or is not .NET.
 */
bool process_dump_estimate(const struct process_info *process, enum collect_kind kind, uint64_t *bytes,
                           struct error *err);
/* Gives the dump as an open file that has no name any more, so that nothing is left of it once that is closed. It lies
 * where the process can write and `bytes` would leave `min_free`. There is no time limit, since a caller that gives up
 * must still have the file removed. */
bool process_dump_take(const struct process_info *process, enum collect_kind kind, uint64_t bytes, uint64_t min_free,
                       struct file *out, struct error *err);
