/* span_statistics.h: how long each kind of span takes, and which took longest. An unfinished span counts with
 * its length so far, so that a hang cannot leave the percentiles looking healthy. */
#pragma once
#include "analysis/ranking.h"
#include "analysis/walker.h"

#define DURATION_BUCKETS (64 * 32)

struct span_durations {
    uint64_t count, unfinished;
    int64_t shortest, longest;
    double total;
    uint32_t buckets[DURATION_BUCKETS];
    struct ranking slowest;
};

/* Zeroed, it is empty. */
struct span_statistics {
    struct span_durations kinds[MAX_SPAN_KINDS];
};

void span_statistics_add(struct span_statistics *statistics, const struct span *span);
/* Sets "spans" and "slowest_spans". */
void span_statistics_describe(struct span_statistics *statistics, const struct walker *walker, json_t *summary);
void span_statistics_free(struct span_statistics *statistics);
