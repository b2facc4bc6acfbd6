/* heap_limits.h: for a process that runs for months, has large blocks go back to the system as they are freed. */
#pragma once
#include <malloc.h>

#define LARGEST_KEPT_BLOCK (1 << 20)

/* Left alone, glibc raises both limits to suit the largest block ever freed, and each thread's arena then keeps that
 * much for good. If it refuses, that is all that happens. */
static inline void heap_limit_kept_memory(void)
{
    (void)mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK);
    (void)mallopt(M_TRIM_THRESHOLD, LARGEST_KEPT_BLOCK);
}
