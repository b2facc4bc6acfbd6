#include "report/highlights.h"
#include "analysis/documents.h"
#include "base/array.h"
#include "report/event_table.h"
#include "report/mishaps.h"

#define MAX_SPANS 12000
#define MOMENTS_OF_A_KIND 1000
/* Of a kind's spans, one in this many is chosen for being slow. */
#define SLOW_SHARE 4

struct numbered_span {
    struct span span;
    uint64_t number;
};

void highlights_begin(struct highlights *highlights, const struct walker *walker, const json_t *summary)
{
    const json_t *kinds = json_object_get(summary, "spans");
    uint64_t counts[MAX_SPAN_KINDS] = {0};
    for (size_t i = 0; i < json_array_size(kinds); i++)
        counts[i] = (uint64_t)json_count_of(json_array_get(kinds, i), "count");
    size_t share = (size_t)fair_share(counts, MAX_SPAN_KINDS, MAX_SPANS);
    highlights->walker = walker;
    for (size_t i = 0; i < MAX_SPAN_KINDS; i++) {
        highlights->nearest[i] = RANKING_OF(struct numbered_span, share);
        highlights->slowest[i] = RANKING_OF(struct numbered_span, share / SLOW_SHARE);
    }
    for (size_t i = 0; i < MOMENT_KIND_COUNT; i++)
        highlights->moments[i] = RANKING_OF(struct moment, MOMENTS_OF_A_KIND);
}

void highlights_add_span(struct highlights *highlights, const struct span *span)
{
    struct numbered_span numbered = {*span, highlights->span_count++};
    int64_t closest = LESSER(GREATER(highlights->walker->focus, span->start), span->end);
    ranking_offer(&highlights->nearest[span->kind->index], nearness(highlights->walker, closest), &numbered);
    ranking_offer(&highlights->slowest[span->kind->index], span_duration(span), &numbered);
}

void highlights_add_moment(struct highlights *highlights, const struct moment *moment)
{
    highlights->moment_count++;
    ranking_offer(&highlights->moments[moment->kind], nearness(highlights->walker, moment->time), moment);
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
    pour(&all, highlights->nearest, MAX_SPAN_KINDS);
    pour(&all, highlights->slowest, MAX_SPAN_KINDS);
    const struct numbered_span *sorted = ranking_sort(&all, compare_starts);
    json_t *list = json_array();
    for (size_t i = 0; i < all.count; i++) {
        const struct span *span = &sorted[i].span;
        if (i == 0 || sorted[i].number != sorted[i - 1].number)
            json_array_append_new(
                list, json_pack("[IIIoois]", (json_int_t)time_between(highlights->walker->focus, span->start),
                                (json_int_t)span_duration(span), (json_int_t)span->kind->index, json_from_id(span->pid),
                                json_from_id(span->tid), (int)span->ending, span->label));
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
    struct ranking all = RANKING_OF(struct moment, SIZE_MAX);
    pour(&all, highlights->moments, MOMENT_KIND_COUNT);
    const struct moment *sorted = ranking_sort(&all, moment_compare_times);
    json_t *list = json_array();
    for (size_t i = 0; i < all.count; i++) {
        const struct moment *moment = &sorted[i];
        json_array_append_new(list,
                              json_pack("[Isoss]", (json_int_t)time_between(highlights->walker->focus, moment->time),
                                        kinds[moment->kind], json_from_id(moment->pid), moment->title, moment->text));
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
    for (size_t i = 0; i < MAX_SPAN_KINDS; i++) {
        ranking_free(&highlights->nearest[i]);
        ranking_free(&highlights->slowest[i]);
    }
    for (size_t i = 0; i < MOMENT_KIND_COUNT; i++)
        ranking_free(&highlights->moments[i]);
}
