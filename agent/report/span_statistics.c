#include "report/span_statistics.h"
#include "analysis/documents.h"
#include "base/array.h"
#include "base/units.h"
#include <math.h>

#define BUCKETS_PER_DOUBLING (DURATION_BUCKETS / 64.0)
/* So that one kind does not crowd out the others. */
#define SLOWEST_OF_A_KIND 10
#define SLOWEST_OF_ALL 30

void span_statistics_add(struct span_statistics *statistics, const struct span *span)
{
    struct span_durations *kind = &statistics->kinds[span->kind->index];
    int64_t duration = span_duration(span);
    if (kind->count++ == 0) {
        kind->slowest = RANKING_OF(struct span, SLOWEST_OF_A_KIND);
        kind->shortest = INT64_MAX;
    }
    ranking_offer(&kind->slowest, duration, span);
    kind->unfinished += span->ending != SPAN_STOPPED;
    kind->shortest = LESSER(kind->shortest, duration);
    kind->longest = GREATER(kind->longest, duration);
    kind->total += (double)duration;
    kind->buckets[(size_t)(log2((double)duration + 1) * BUCKETS_PER_DOUBLING)]++;
}

static json_t *milliseconds(double nanoseconds)
{
    return json_real(round(nanoseconds) / (double)MILLISECOND);
}

static json_t *percentile(const struct span_durations *kind, double share)
{
    uint64_t seen = 0;
    for (size_t i = 0; i < DURATION_BUCKETS; i++) {
        seen += kind->buckets[i];
        if ((double)seen >= share * (double)kind->count) {
            double middle = exp2(((double)i + 0.5) / BUCKETS_PER_DOUBLING) - 1;
            return milliseconds(fmin(fmax(middle, (double)kind->shortest), (double)kind->longest));
        }
    }
    return json_null();
}

static json_t *describe_kind(const struct span_kind *kind, const struct span_durations *durations)
{
    return json_pack("{ss sI sI so so so so}", "name", kind->name, "count", (json_int_t)durations->count, "unfinished",
                     (json_int_t)durations->unfinished, "median_ms", percentile(durations, 0.5), "p99_ms",
                     percentile(durations, 0.99), "max_ms", milliseconds((double)durations->longest), "total_ms",
                     milliseconds(durations->total));
}

static json_t *describe_span(const struct walker *walker, const struct span *span)
{
    static const char *const endings[] = {
        [SPAN_STOPPED] = "stopped", [SPAN_OPEN] = "open", [SPAN_PROCESS_EXITED] = "exited"};
    return json_pack("{ss ss so so ss so so ss}", "name", span->kind->name, "label", span->label, "pid",
                     json_from_id(span->pid), "tid", json_from_id(span->tid), "process",
                     walker_process_name(walker, span->pid), "start", json_from_time(span->start), "ms",
                     milliseconds((double)span_duration(span)), "ending", endings[span->ending]);
}

static int longest_first(const void *left, const void *right)
{
    int64_t a = span_duration(left), b = span_duration(right);
    return (a < b) - (a > b);
}

void span_statistics_describe(struct span_statistics *statistics, const struct walker *walker, json_t *summary)
{
    json_t *kinds = json_array(), *slowest = json_array();
    struct ranking overall = RANKING_OF(struct span, SLOWEST_OF_ALL);
    for (size_t i = 0; i < walker->span_kinds.count; i++) {
        const struct span_durations *durations = &statistics->kinds[i];
        if (durations->count > 0)
            json_array_append_new(kinds, describe_kind(walker->span_kinds.items[i], durations));
        const struct span *spans = durations->slowest.items;
        for (size_t j = 0; j < durations->slowest.count; j++)
            if (spans[j].request || strcmp(spans[j].kind->name, "dotnet.wait") != 0) /* Idle threads always wait. */
                ranking_offer(&overall, span_duration(&spans[j]), &spans[j]);
    }
    const struct span *spans = ranking_sort(&overall, longest_first);
    for (size_t i = 0; i < overall.count; i++)
        json_array_append_new(slowest, describe_span(walker, &spans[i]));
    ranking_free(&overall);
    json_object_set_new(summary, "spans", kinds);
    json_object_set_new(summary, "slowest_spans", slowest);
}

void span_statistics_free(struct span_statistics *statistics)
{
    for (size_t i = 0; i < MAX_SPAN_KINDS; i++)
        ranking_free(&statistics->kinds[i].slowest);
}
