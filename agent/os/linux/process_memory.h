/* process_memory.h: the entries of /proc that need a process's memory map: cmdline, environ and maps.
 * Reading one waits for as long as the process is stuck in the kernel with that map locked. */
#pragma once
#include "base/buffer.h"

/* Fills an empty buffer with the entry, or its first `most` bytes. A read that is stuck is given up within about
 * 100 ms, with CAUSE_TIMEOUT; until it returns, those of the same process then fail at once. */
bool process_memory_read(uint32_t pid, const char *entry, size_t most, struct buffer *out, struct error *err);
