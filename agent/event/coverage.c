#include "event/coverage.h"
#include "base/array.h"

const char *loss_place_name(enum loss_place place)
{
    static const char *const names[LOSS_PLACE_COUNT] = {"kernel", "runtime", "disk", "tap"};
    return names[place];
}

uint64_t coverage_lost(const struct coverage *coverage)
{
    return coverage->lost[LOSS_KERNEL] + coverage->lost[LOSS_RUNTIME] + coverage->lost[LOSS_DISK];
}

/* A log that has not wrapped is complete however late it began, so only wrap points can move `first` later. */
static int64_t merged_first(const struct coverage *a, const struct coverage *b)
{
    if (a->wrapped != b->wrapped)
        return a->wrapped ? a->first : b->first;
    return a->wrapped ? GREATER(a->first, b->first) : LESSER(a->first, b->first);
}

void coverage_merge(struct coverage *into, const struct coverage *other)
{
    if (other->present) {
        into->first = into->present ? merged_first(into, other) : other->first;
        into->last = GREATER(GREATER(into->last, other->last), into->first);
        into->wrapped |= other->wrapped;
        into->present = true;
    }
    into->events += other->events;
    for (int place = 0; place < LOSS_PLACE_COUNT; place++)
        into->lost[place] += other->lost[place];
}
