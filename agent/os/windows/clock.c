#include "os/clock.h"

#include "base/units.h"
#include "os/windows/win32.h"

int64_t clock_monotonic(void)
{
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    /* Whole seconds apart, since the plain product overflows within the hour. */
    return ticks.QuadPart / frequency.QuadPart * SECOND +
           ticks.QuadPart % frequency.QuadPart * SECOND / frequency.QuadPart;
}
