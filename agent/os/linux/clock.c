#include "os/clock.h"
#include "base/units.h"
#include <time.h>

int64_t clock_monotonic(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}
