/* survey.h: the first of the model's two walks. It learns what is usual, and which spans are worth a record: the
 * long and the failed, and above all those near the firing. */
#pragma once
#include "analysis/ranking.h"
#include "analysis/walker.h"

struct chosen_span {
    uint64_t id;
    int64_t score;
};

struct survey {
    const struct walker *walker;
    struct ranking spans, requests; /* Of struct chosen_span. */
    struct id_map chosen, followed; /* The same, by id. All that a followed request did is kept. */
    struct item_set usual;
};

/* On failure too, the caller frees it. */
bool survey_take(struct survey *survey, struct walker *walker, struct error *err);
/* Near 1 for the firing's process at the firing, and less the further from both. */
double survey_closeness(const struct walker *walker, uint32_t pid, int64_t start, int64_t end);
int64_t survey_score(const struct walker *walker, uint32_t pid, int64_t start, int64_t end);
int64_t survey_span_score(const struct walker *walker, const struct span *span); /* A failure counts too. */
/* [{"pid", "kind", "name", "count", "first", "median"}], with times in seconds from the focus. */
json_t *survey_describe_usual(const struct survey *survey);
void survey_free(struct survey *survey);
