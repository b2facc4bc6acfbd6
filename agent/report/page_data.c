#include "report/page_data.h"
#include "analysis/documents.h"
#include "report/activity.h"
#include "report/event_table.h"
#include "report/highlights.h"
#include "report/summary.h"
#include <stdlib.h>

struct page_parts {
    struct activity activity;
    struct event_table table;
    struct highlights highlights;
};

static void take_event(void *context, const struct event *event, const struct event_type *type)
{
    struct page_parts *parts = context;
    activity_add_event(&parts->activity, event, type);
    event_table_offer(&parts->table, event, type);
}

static void take_span(void *context, const struct span *span)
{
    highlights_add_span(&((struct page_parts *)context)->highlights, span);
}

static void take_moment(void *context, const struct moment *moment, const struct event *origin)
{
    (void)origin;
    highlights_add_moment(&((struct page_parts *)context)->highlights, moment);
}

static void take_reading(void *context, const struct reading *reading)
{
    activity_add_reading(&((struct page_parts *)context)->activity, reading);
}

static void take_slice(void *context, const struct slice *slice)
{
    activity_add_slice(&((struct page_parts *)context)->activity, slice);
}

static void take_loss(void *context, const struct loss *loss)
{
    activity_add_loss(&((struct page_parts *)context)->activity, loss);
}

static bool fill(struct page_parts *parts, struct walker *walker, json_t *data, struct error *err)
{
    const struct observer observer = {.context = parts,
                                      .event = take_event,
                                      .span = take_span,
                                      .moment = take_moment,
                                      .reading = take_reading,
                                      .slice = take_slice,
                                      .loss = take_loss};
    highlights_begin(&parts->highlights, walker, json_object_get(data, "summary"));
    if (!activity_begin(&parts->activity, walker) || !event_table_begin(&parts->table, walker))
        return error_no_memory(err);
    if (!walker_walk(walker, &observer, err))
        return false;
    return (activity_describe(&parts->activity, data) && event_table_describe(&parts->table, data) &&
            highlights_describe(&parts->highlights, data)) ||
           error_no_memory(err);
}

static json_t *make(struct walker *walker, struct page_parts *parts, struct error *err)
{
    json_t *summary = summary_make(walker, err);
    if (!summary)
        return NULL;
    json_t *data = json_pack("{ss so so sb so sI}", "version", FLIGHTREC_VERSION, "summary", summary, "focus",
                             json_from_time(walker->focus), "has_firing", walker->has_firing, "subject",
                             json_from_id(walker->subject), "process_count", (json_int_t)walker->processes.count);
    if (data ? fill(parts, walker, data, err) : error_no_memory(err))
        return data;
    json_decref(data);
    return NULL;
}

json_t *page_data_make(struct input *input, struct error *err)
{
    struct walker *walker = walker_create(input);
    struct page_parts *parts = calloc(1, sizeof *parts);
    json_t *data = NULL;
    if (walker && parts) {
        data = make(walker, parts, err);
        activity_free(&parts->activity);
        event_table_free(&parts->table);
        highlights_free(&parts->highlights);
    } else {
        error_no_memory(err);
    }
    free(parts);
    walker_free(walker);
    return data;
}
