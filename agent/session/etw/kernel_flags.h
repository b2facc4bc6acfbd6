/* kernel_flags.h: from the names of kernel groups and events to a system logger's flags and call stacks. */
#pragma once
#include "base/string_list.h"
#include "session/etw/api.h"

/* What every system logger of ours has, so that each pid and tid has a name. */
#define KERNEL_FLAGS_FOR_NAMES (EVENT_TRACE_FLAG_PROCESS | EVENT_TRACE_FLAG_THREAD | EVENT_TRACE_FLAG_NO_SYSCONFIG)

#define KERNEL_GROUP_HEAP "heap" /* It has a session of its own, and no flag. */

/* Adds to *flags. Names in Linux's spelling are passed over; any other unknown one is CAUSE_USAGE. */
bool kernel_flags_add(const struct string_list *names, ULONG *flags, struct error *err);
/* Asks for a call stack on each event of these flags for which one says something. Blocks. */
bool kernel_stacks_enable(TRACEHANDLE session, ULONG flags, struct error *err);
/* Writes the names of the files that are open now into a running session. Blocks. */
bool kernel_files_request(TRACEHANDLE session, ULONG timeout_milliseconds, struct error *err);
/* Writes the processes, threads and images that exist now into a running system logger. Blocks. */
bool kernel_rundown_request(TRACEHANDLE session, ULONG timeout_milliseconds, struct error *err);
