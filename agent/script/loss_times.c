#include "script/loss_times.h"
#include "base/array.h"
#include <string.h>

static struct loss_time joined(struct loss_time a, struct loss_time b)
{
    return (struct loss_time){a.streams | b.streams, LESSER(a.from, b.from), GREATER(a.to, b.to)};
}

/* The two that leave the least gap between them are joined. */
static void make_room(struct loss_times *times)
{
    struct loss_time *losses = times->items;
    size_t best = 0;
    double least_gap = 0;
    for (size_t i = 0; i + 1 < times->count; i++) {
        double gap =
            (double)GREATER(losses[i].from, losses[i + 1].from) - (double)LESSER(losses[i].to, losses[i + 1].to);
        if (i == 0 || gap < least_gap) {
            best = i;
            least_gap = gap;
        }
    }
    losses[best + 1] = joined(losses[best], losses[best + 1]);
    memmove(&losses[best], &losses[best + 1], (--times->count - best) * sizeof *losses);
}

void loss_times_add(struct loss_times *times, struct loss_time loss)
{
    if (times->count == LOSS_TIMES_MAX)
        make_room(times);
    times->items[times->count++] = loss;
}

bool loss_times_overlap(const struct loss_times *times, struct loss_time span)
{
    for (const struct loss_time *loss = times->items; loss < times->items + times->count; loss++)
        if ((loss->streams & span.streams) && loss->from <= span.to && loss->to >= span.from)
            return true;
    return false;
}
