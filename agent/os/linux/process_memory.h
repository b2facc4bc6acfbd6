/* process_memory.h: the entries of /proc that need a process's memory map, such as cmdline and maps.
 * Reading one waits for as long as the process is stuck in the kernel with that map locked. */
#pragma once
#include "base/buffer.h"

/* The entry, or about its first `most` bytes, in a new buffer; empty when it cannot be read at once.
 * It is fit for the loop: a read that sleeps for 10 ms is abandoned, and that process is not tried until it returns. */
struct buffer process_memory_read(uint32_t pid, const char *entry, size_t most);
