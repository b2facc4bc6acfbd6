#include "report/highlights.h"
#include "analysis/documents.h"
#include "base/array.h"
#include "base/units.h"
#include "report/event_table.h"
#include "report/mishaps.h"
#include <stdlib.h>

#define MAX_SPANS 12000
#define MAX_OWN_SPANS 5000
#define MAX_COUNTED_REQUESTS 100000
#define MOMENTS_OF_A_KIND 1000
/* Of a kind's spans, one in this many is chosen for being slow, and as many for having failed. */
#define SLOW_SHARE 4

struct numbered_span {
    struct span span;
    uint64_t number, work_count;
};

struct stacked_moment {
    struct moment moment; /* First, for moment_compare_times. */
    int32_t stack;
};

void highlights_begin(struct highlights *highlights, const struct walker *walker, const struct incident_scope *incident,
                      const json_t *summary)
{
    const json_t *kinds = json_object_get(summary, "spans");
    uint64_t counts[MAX_SPAN_KINDS] = {0};
    for (size_t i = 0; i < json_array_size(kinds); i++)
        counts[i] = (uint64_t)json_count_of(json_array_get(kinds, i), "count");
    size_t share = (size_t)fair_share(counts, MAX_SPAN_KINDS, MAX_SPANS);
    highlights->walker = walker;
    highlights->incident = incident;
    highlights->own_spans = RANKING_OF(struct numbered_span, MAX_OWN_SPANS);
    for (size_t choice = 0; choice < SPAN_CHOICE_COUNT; choice++)
        for (size_t i = 0; i < MAX_SPAN_KINDS; i++)
            highlights->spans[choice][i] =
                RANKING_OF(struct numbered_span, choice == SPANS_NEAREST ? share : share / SLOW_SHARE);
    for (size_t i = 0; i < MOMENT_KIND_COUNT; i++)
        highlights->moments[i] = RANKING_OF(struct stacked_moment, MOMENTS_OF_A_KIND);
}

/* Returns a request's count once it has stopped. The spans of one that has not may still follow it. */
static uint64_t count_work(struct highlights *highlights, const struct span *span)
{
    uint64_t *count = span->request ? id_map_get(&highlights->work_counts, span->request) : NULL;
    if (span->request == span->id) {
        uint64_t total = count ? *count : 0;
        if (span->ending == SPAN_STOPPED)
            free(id_map_remove(&highlights->work_counts, span->request));
        return total;
    }
    if (!count && span->request && highlights->work_counts.count < MAX_COUNTED_REQUESTS &&
        (count = calloc(1, sizeof *count)) && !id_map_put(&highlights->work_counts, span->request, count)) {
        free(count);
        return 0;
    }
    if (count)
        ++*count;
    return 0;
}

static bool is_own(const struct incident_scope *incident, uint64_t request, uint32_t pid, int64_t time)
{
    return (request && request == incident->request) ||
           (pid == incident->pid && llabs(time_between(time, incident->began)) < MICROSECOND);
}

void highlights_add_span(struct highlights *highlights, const struct span *span)
{
    struct numbered_span numbered = {*span, highlights->span_count++, count_work(highlights, span)};
    int64_t closest = LESSER(GREATER(highlights->walker->focus, span->start), span->end);
    size_t kind = span->kind->index;
    ranking_offer(&highlights->spans[SPANS_NEAREST][kind], nearness(highlights->walker, closest), &numbered);
    ranking_offer(&highlights->spans[SPANS_SLOWEST][kind], span_duration(span), &numbered);
    if (span->has_failed)
        ranking_offer(&highlights->spans[SPANS_FAILED][kind], nearness(highlights->walker, closest), &numbered);
    if (is_own(highlights->incident, span->request, span->pid, span->start))
        ranking_offer(&highlights->own_spans, span_duration(span), &numbered);
}

void highlights_add_moment(struct highlights *highlights, const struct moment *moment, int32_t stack)
{
    highlights->moment_count++;
    bool is_incidents = is_own(highlights->incident, moment->request, moment->pid, moment->time);
    ranking_offer(&highlights->moments[moment->kind], is_incidents ? 1 : nearness(highlights->walker, moment->time),
                  &(struct stacked_moment){*moment, stack});
}

static void pour(struct ranking *into, const struct ranking *rankings, size_t count)
{
    for (const struct ranking *from = rankings; from < rankings + count; from++)
        for (size_t i = 0; i < from->count; i++)
            ranking_offer(into, 0, (const char *)from->items + i * from->item_size);
}

static int compare_starts(const void *left, const void *right)
{
    const struct numbered_span *a = left, *b = right;
    if (a->span.start != b->span.start)
        return a->span.start < b->span.start ? -1 : 1;
    /* Of two that start together, the outer one ends, and so is numbered, later. */
    return (a->number < b->number) - (a->number > b->number);
}

static json_t *describe_spans(const struct highlights *highlights)
{
    struct ranking all = RANKING_OF(struct numbered_span, SIZE_MAX);
    for (size_t choice = 0; choice < SPAN_CHOICE_COUNT; choice++)
        pour(&all, highlights->spans[choice], MAX_SPAN_KINDS);
    pour(&all, &highlights->own_spans, 1);
    const struct numbered_span *sorted = ranking_sort(&all, compare_starts);
    json_t *list = json_array();
    for (size_t i = 0; i < all.count; i++) {
        const struct span *span = &sorted[i].span;
        const uint64_t *later = span->ending == SPAN_STOPPED ? NULL : id_map_get(&highlights->work_counts, span->id);
        if (i == 0 || sorted[i].number != sorted[i - 1].number)
            json_array_append_new(
                list, json_pack("[IIIooisIiIb]", (json_int_t)time_between(highlights->walker->focus, span->start),
                                (json_int_t)span_duration(span), (json_int_t)span->kind->index, json_from_id(span->pid),
                                json_from_id(span->tid), (int)span->ending, span->label, request_number(span->request),
                                span->has_failed, (json_int_t)(later ? *later : sorted[i].work_count),
                                is_own(highlights->incident, span->request, span->pid, span->start)));
    }
    ranking_free(&all);
    return list;
}

static json_t *describe_moments(const struct highlights *highlights)
{
    static const char *const kinds[] = {[MOMENT_EXCEPTION] = "exception",
                                        [MOMENT_EXIT] = "exit",
                                        [MOMENT_FAILURE] = "failure",
                                        [MOMENT_REMARK] = "remark"};
    struct ranking all = RANKING_OF(struct stacked_moment, SIZE_MAX);
    pour(&all, highlights->moments, MOMENT_KIND_COUNT);
    const struct stacked_moment *sorted = ranking_sort(&all, moment_compare_times);
    json_t *list = json_array();
    for (size_t i = 0; i < all.count; i++) {
        const struct moment *moment = &sorted[i].moment;
        json_array_append_new(
            list, json_pack("[IsoossIib]", (json_int_t)time_between(highlights->walker->focus, moment->time),
                            kinds[moment->kind], json_from_id(moment->pid), json_from_id(moment->tid), moment->title,
                            moment->text, request_number(moment->request), sorted[i].stack,
                            is_own(highlights->incident, moment->request, moment->pid, moment->time)));
    }
    ranking_free(&all);
    return list;
}

bool highlights_describe(struct highlights *highlights, json_t *data)
{
    const struct item_set *kinds = &highlights->walker->span_kinds;
    json_t *names = json_array();
    for (size_t i = 0; i < kinds->count; i++)
        json_array_append_new(names, json_string(((const struct span_kind *)kinds->items[i])->name));
    return json_object_update_new(data, json_pack("{so so so sI sI}", "spans", describe_spans(highlights), "moments",
                                                  describe_moments(highlights), "span_kinds", names, "span_count",
                                                  (json_int_t)highlights->span_count, "moment_count",
                                                  (json_int_t)highlights->moment_count)) == 0;
}

void highlights_free(struct highlights *highlights)
{
    for (size_t choice = 0; choice < SPAN_CHOICE_COUNT; choice++)
        for (size_t i = 0; i < MAX_SPAN_KINDS; i++)
            ranking_free(&highlights->spans[choice][i]);
    ranking_free(&highlights->own_spans);
    id_map_free(&highlights->work_counts, free);
    for (size_t i = 0; i < MOMENT_KIND_COUNT; i++)
        ranking_free(&highlights->moments[i]);
}
