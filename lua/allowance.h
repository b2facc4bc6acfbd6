/* allowance.h: lets a burst through, and after it a steady rate. A zeroed allowance is full. */
#pragma once
#include "base/timestamp.h"
#include "base/units.h"

/* A worker keeps to its allowance in event time. In the agent's time it may be catching up, so it gets more. */
#define ALLOWANCE_AGENT_SCALE 4

/* What a live script may ask for: firings of each rule, and notes. */
#define ALLOWANCE_BURST 1000
#define ALLOWANCE_INTERVAL (10 * MILLISECOND)

struct allowance {
    int64_t full_at;
};

/* `scale` multiplies both the burst and the rate. */
static inline bool allowance_take(struct allowance *allowance, int64_t now, int scale)
{
    if (allowance->full_at >= time_add(now, ALLOWANCE_BURST * ALLOWANCE_INTERVAL))
        return false;
    allowance->full_at = time_add(allowance->full_at > now ? allowance->full_at : now, ALLOWANCE_INTERVAL / scale);
    return true;
}
