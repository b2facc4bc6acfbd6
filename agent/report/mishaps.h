/* mishaps.h: exceptions grouped by type, and the processes that ended badly. */
#pragma once
#include "analysis/ranking.h"
#include "analysis/walker.h"

struct mishaps {
    struct walker *walker;
    struct item_set groups;
    struct ranking failures;
    uint64_t exception_count, failure_count;
    struct buffer scratch;
};

struct mishaps mishaps_begin(struct walker *walker);
void mishaps_add(struct mishaps *mishaps, const struct moment *moment, const struct event *origin);
/* Sets "exceptions", "exception_count", "failures" and "failure_count". */
void mishaps_describe(struct mishaps *mishaps, json_t *summary);
void mishaps_free(struct mishaps *mishaps);

/* A score that is higher the nearer a time is to the focus. */
int64_t nearness(const struct walker *walker, int64_t time);
int moment_compare_times(const void *left, const void *right);
