/* span_filter.h: keeps from Lua the spans that can fire no rule, which are nearly all.
 *
 * It serves a source whose every reader either waits for :slower or begins with a match that has no function. A start
 * is held back for a part of the shortest limit. If its stop comes meanwhile and no reader could want the span, both
 * are only counted. The rest, a sample and each slowest so far go on, so that `why` still has its nearest misses. */
#pragma once
#include "builtin/builtin.h"

struct span_filter;

struct span_reader {
    const json_t *matches; /* As for match_create: the one that must hold, and then those of `except`. */
    int64_t limit;         /* Of its :slower, or 0 when it reads finished spans. */
    bool skips_streams;
};

/* Creates the filter where *filter is NULL. Readers are numbered from 0. */
bool span_filter_add_reader(struct span_filter **filter, const struct span_reader *reader, struct error *err);
size_t span_filter_reader_count(const struct span_filter *filter);

void span_filter_take(struct span_filter *filter, const struct derived *span, derived_sink *sink, void *context);
/* When the oldest start has been held for long enough, or TIME_NEVER. This and the next accept NULL. */
int64_t span_filter_due(const struct span_filter *filter);
/* Hands on the starts that are due by then. */
void span_filter_release(struct span_filter *filter, int64_t time, derived_sink *sink, void *context);

/* What a reader was spared since it last asked. */
struct span_tally {
    uint64_t spans, matched;
};
struct span_tally span_filter_take_tally(struct span_filter *filter, size_t reader);
