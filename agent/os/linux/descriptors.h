/* descriptors.h: the limit on open files, which tracing passes on a machine with many CPUs. */
#pragma once
#include <stddef.h>
#include <sys/resource.h>

/* Raises it as far as is allowed, and returns it. Call it once COMMAND exists, which must keep its own. */
static inline size_t descriptors_raise_limit(void)
{
    struct rlimit limit = {0};
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        return limit.rlim_max;
    return limit.rlim_cur;
}
