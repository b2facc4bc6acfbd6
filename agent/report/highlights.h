/* highlights.h: the spans and moments that the timeline draws: of each kind those nearest the focus, and the
 * slowest spans wherever they lie. */
#pragma once
#include "analysis/ranking.h"
#include "analysis/walker.h"

struct highlights {
    const struct walker *walker;
    struct ranking nearest[MAX_SPAN_KINDS], slowest[MAX_SPAN_KINDS], moments[MOMENT_KIND_COUNT];
    uint64_t span_count, moment_count;
};

/* After the walker's first walk, which made the summary. */
void highlights_begin(struct highlights *highlights, const struct walker *walker, const json_t *summary);
void highlights_add_span(struct highlights *highlights, const struct span *span);
void highlights_add_moment(struct highlights *highlights, const struct moment *moment);
/* Sets "spans": [start, duration, kind, pid, tid, ending, label], "moments": [time, kind, pid, title, text], both in
 * time order, "span_kinds", "span_count" and "moment_count". */
bool highlights_describe(struct highlights *highlights, json_t *data);
void highlights_free(struct highlights *highlights);
