/* highlights.h: the spans and moments that the page draws: the incident's own, and of each kind those nearest the
 * focus, the failed, and the slowest wherever they lie. */
#pragma once
#include "analysis/ranking.h"
#include "report/incident_scope.h"

enum { SPANS_NEAREST, SPANS_SLOWEST, SPANS_FAILED, SPAN_CHOICE_COUNT };

struct highlights {
    const struct walker *walker;
    const struct incident_scope *incident;
    struct ranking spans[SPAN_CHOICE_COUNT][MAX_SPAN_KINDS], moments[MOMENT_KIND_COUNT];
    struct ranking own_spans;
    struct id_map work_counts; /* For each request that has not stopped, how many spans it has had. */
    uint64_t span_count, moment_count;
};

/* After the walker's first walk, which made the summary. */
void highlights_begin(struct highlights *highlights, const struct walker *walker, const struct incident_scope *incident,
                      const json_t *summary);
void highlights_add_span(struct highlights *highlights, const struct span *span);
void highlights_add_moment(struct highlights *highlights, const struct moment *moment, int32_t stack);
/* Sets "spans": [start, duration, kind, pid, tid, ending, label, request, has failed, a request's count of spans],
 * and "moments": [time, kind, pid, tid, title, text, request, stack]. Both are in time order, and each item ends with
 * whether it is the incident's. Also sets "span_kinds", "span_count" and "moment_count". */
bool highlights_describe(struct highlights *highlights, json_t *data);
void highlights_free(struct highlights *highlights);
