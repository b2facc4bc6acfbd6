/* back_off.h: how long to wait after failures. */
#pragma once
#include "base/array.h"
#include "base/units.h"
#include "os/clock.h"

/* Doubles from half a second or so up to `longest`. It is spread, so that hosts do not all come back at once. */
static inline int64_t back_off(unsigned failures, int64_t longest)
{
    int64_t pause = LESSER((SECOND / 2) << LESSER(failures, 20), longest);
    return pause / 2 + pause / 2 * (clock_monotonic() / MICROSECOND % 1000) / 1000;
}
