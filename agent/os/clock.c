#include "os/clock.h"
#include "base/array.h"
#include "base/units.h"
#include <uv.h>

static uv_once_t anchored = UV_ONCE_INIT;
static int64_t offset;

int64_t clock_wall(void)
{
    uv_timeval64_t now = {0};
    return uv_gettimeofday(&now) == 0 ? now.tv_sec * SECOND + now.tv_usec * MICROSECOND : 0;
}

static void anchor(void)
{
    /* Whole microseconds, which every log format can store exactly. */
    offset = (clock_wall() - clock_monotonic()) / MICROSECOND * MICROSECOND;
}

int64_t clock_offset(void)
{
    uv_once(&anchored, anchor);
    return offset;
}

int64_t clock_now(void)
{
    int64_t shift = clock_offset();
    return clock_monotonic() + shift;
}

uint64_t clock_milliseconds_until(int64_t time)
{
    int64_t now = clock_now();
    return time <= now ? 0 : (uint64_t)((time - now - 1) / MILLISECOND) + 1;
}

uint64_t clock_milliseconds_to_beat(uint64_t period)
{
    uint64_t now = uv_hrtime() / MILLISECOND, grid = LESSER(GREATER(period, 1), SECOND / MILLISECOND);
    return (now + period + grid / 2) / grid * grid - now;
}
