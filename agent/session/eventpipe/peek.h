/* peek.h: what /proc tells about a process that may host .NET. */
#pragma once
#include "base/buffer.h"
#include "base/string_list.h"

/* Appends /proc/PID/ENTRY, or its first megabytes. The entry is printf-formatted. */
bool peek_read(uint32_t pid, struct buffer *out, struct error *err, const char *entry, ...) PRINTF_LIKE(4, 5);
/* A thread's id in its own pid namespace; 0 when it has gone. *is_nested says whether that is another than ours. */
uint32_t peek_inner_id(uint32_t pid, uint32_t tid, bool *is_nested);
/* How far a time namespace sets the process's clock ("monotonic" or "boottime") ahead of ours. */
int64_t peek_clock_shift(uint32_t pid, const char *clock);
/* One system call. A running .NET runtime always has several threads. */
bool peek_has_threads(uint32_t pid);
/* Whether the runtime is loaded. If so `version` gets its folder's name, or "" when that is no version. */
bool peek_hosts_runtime(uint32_t pid, char *version, size_t capacity);
/* The runtime has a thread for each EventPipe session that streams to a client. */
uint32_t peek_count_sessions(uint32_t pid);
/* Adds the ids of its threads, as text. */
bool peek_list_threads(uint32_t pid, struct string_list *out);
