#include "analysis/survey.h"
#include "analysis/documents.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include <math.h>

#define CHOSEN_SPANS 5000
#define FOLLOWED_REQUESTS 200
#define MOST_NAMES 4000
#define BUCKETS_PER_DOUBLING 3
#define BUCKETS (64 * BUCKETS_PER_DOUBLING)
#define FEWEST_FOR_A_MEDIAN 3
#define BYSTANDER_CLOSENESS (1.0 / 16)

/* All the spans, or exceptions, with one process, kind and name. */
struct usual {
    uint32_t pid;
    const char *kind;
    char name[LABEL_CAPACITY];
    int64_t first;
    uint64_t count, timed;
    uint32_t buckets[BUCKETS];
};

double survey_closeness(const struct walker *walker, uint32_t pid, int64_t start, int64_t end)
{
    if (!walker->has_firing)
        return 1;
    int64_t nearest = LESSER(GREATER(walker->focus, start), end);
    double seconds = fabs((double)time_between(nearest, walker->focus)) / (double)SECOND;
    bool is_bystander = walker->subject != EVENT_NO_ID && pid != EVENT_NO_ID && pid != walker->subject;
    return (is_bystander ? BYSTANDER_CLOSENESS : 1) / (1 + seconds);
}

int64_t survey_score(const struct walker *walker, uint32_t pid, int64_t start, int64_t end)
{
    int64_t length = LESSER(time_between(start, end), DAY);
    return (int64_t)((double)(length + MILLISECOND) * survey_closeness(walker, pid, start, end));
}

int64_t survey_span_score(const struct walker *walker, const struct span *span)
{
    double closeness = span->has_failed ? survey_closeness(walker, span->pid, span->start, span->end) : 0;
    return survey_score(walker, span->pid, span->start, span->end) + (int64_t)((double)SECOND * closeness);
}

static struct usual *count(struct survey *survey, uint32_t pid, const char *kind, const char *name, size_t size,
                           int64_t time)
{
    uint64_t key = key_with_bytes(key_with_text(pid, kind), name, size);
    struct usual *usual = item_set_find(&survey->usual, key);
    if (!usual && (usual = item_set_add(&survey->usual, key))) {
        *usual = (struct usual){.pid = pid, .kind = kind, .first = time};
        text_put(usual->name, LESSER(size + 1, sizeof usual->name), name);
    }
    if (usual)
        usual->count++;
    return usual;
}

static void take_span(void *context, const struct span *span)
{
    struct survey *survey = context;
    const struct walker *walker = survey->walker;
    struct usual *usual = count(survey, span->pid, span->kind->name, span->label, span->name_size, span->start);
    if (usual && span->ending == SPAN_STOPPED && span->end < walker->focus) {
        usual->buckets[(size_t)(log2((double)span_duration(span) + 1) * BUCKETS_PER_DOUBLING)]++;
        usual->timed++;
    }
    struct chosen_span chosen = {span->id, survey_span_score(walker, span)};
    ranking_offer(&survey->spans, chosen.score, &chosen);
    if (span->request == span->id && !span->is_stream)
        ranking_offer(&survey->requests, chosen.score, &chosen);
}

/* A request that threw is kept too, since whether it then failed shows whether the exception was caught. */
static void take_moment(void *context, const struct moment *moment, const struct event *origin)
{
    (void)origin;
    struct survey *survey = context;
    if (moment->kind != MOMENT_EXCEPTION)
        return;
    count(survey, moment->pid, "dotnet.exception", moment->title, strlen(moment->title), moment->time);
    struct chosen_span chosen = {moment->request,
                                 10 * survey_score(survey->walker, moment->pid, moment->time, moment->time)};
    if (moment->request)
        ranking_offer(&survey->spans, chosen.score, &chosen);
}

static bool index_by_id(struct id_map *map, const struct ranking *ranking)
{
    for (struct chosen_span *span = ranking->items;
         ranking->count && span < (struct chosen_span *)ranking->items + ranking->count; span++)
        if (!id_map_put(map, span->id, span))
            return false;
    return true;
}

bool survey_take(struct survey *survey, struct walker *walker, struct error *err)
{
    *survey = (struct survey){.walker = walker,
                              .spans = RANKING_OF(struct chosen_span, CHOSEN_SPANS),
                              .requests = RANKING_OF(struct chosen_span, FOLLOWED_REQUESTS),
                              .usual = ITEM_SET_OF(struct usual, MOST_NAMES)};
    if (!walker_walk(walker, &(struct observer){.context = survey, .span = take_span, .moment = take_moment}, err))
        return false;
    return (index_by_id(&survey->chosen, &survey->spans) && index_by_id(&survey->chosen, &survey->requests) &&
            index_by_id(&survey->followed, &survey->requests)) ||
           error_no_memory(err);
}

static json_t *describe_median(const struct usual *usual)
{
    uint64_t seen = 0;
    for (size_t i = 0; usual->timed >= FEWEST_FOR_A_MEDIAN && i < BUCKETS; i++)
        if (2 * (seen += usual->buckets[i]) >= usual->timed)
            return json_real(exp2(((double)i + 0.5) / BUCKETS_PER_DOUBLING) / (double)SECOND);
    return json_null();
}

json_t *survey_describe_usual(const struct survey *survey)
{
    json_t *list = json_array();
    for (size_t i = 0; i < survey->usual.count; i++) {
        const struct usual *usual = survey->usual.items[i];
        json_array_append_new(
            list, json_pack("{so ss so sI sf so}", "pid", json_from_id(usual->pid), "kind", usual->kind, "name",
                            json_repaired_string(usual->name), "count", (json_int_t)usual->count, "first",
                            walker_seconds(survey->walker, usual->first), "median", describe_median(usual)));
    }
    return list;
}

void survey_free(struct survey *survey)
{
    ranking_free(&survey->spans);
    ranking_free(&survey->requests);
    id_map_free(&survey->chosen, NULL);
    id_map_free(&survey->followed, NULL);
    item_set_free(&survey->usual);
}
