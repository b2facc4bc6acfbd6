#include "report/page_data.h"
#include "analysis/documents.h"
#include "analysis/finding_words.h"
#include "analysis/thread_stacks.h"
#include "base/array.h"
#include "report/activity.h"
#include "report/call_sites.h"
#include "report/event_table.h"
#include "report/highlights.h"
#include "report/sample_table.h"
#include "report/summary.h"
#include <stdlib.h>

#define LISTED_THREAD_GROUPS 300
#define LISTED_THREADS 20 /* Of a group. */
#define THREAD_TEXT_CAPACITY 200

struct page_parts {
    struct walker *walker;
    struct incident_scope incident;
    struct stack_pool stacks;
    struct activity activity;
    struct event_table table;
    struct highlights highlights;
    struct sample_table samples;
    struct call_sites sites;
    bool has_threads;
};

static void take_event(void *context, const struct event *event, const struct event_type *type)
{
    struct page_parts *parts = context;
    bool is_thread = type->role == ROLE_NATIVE_STACK || type->role == ROLE_MANAGED_STACK || type->role == ROLE_CRASH;
    parts->has_threads |= is_thread;
    activity_add_event(&parts->activity, event, type);
    event_table_offer(&parts->table, event, type);
    if (is_thread)
        stack_pool_meet(&parts->stacks, symbols_stack(parts->walker->input, event));
    else if (type->role != ROLE_CPU_SAMPLE && type->role != ROLE_BOOKKEEPING && type->role != ROLE_ACTIVITY)
        call_sites_add(&parts->sites, event, type, symbols_stack(parts->walker->input, event));
}

static void take_derived(void *context, const char *source, const struct derived *derived,
                         const struct derivation *from)
{
    (void)source;
    if (derived->phase != DERIVED_STOP)
        incident_scope_learn(&((struct page_parts *)context)->incident, derived->event, from->request);
}

static void take_span(void *context, const struct span *span)
{
    highlights_add_span(&((struct page_parts *)context)->highlights, span);
}

static void take_moment(void *context, const struct moment *moment, const struct event *origin)
{
    struct page_parts *parts = context;
    struct symbol_stack stack = symbols_stack(parts->walker->input, origin);
    highlights_add_moment(
        &parts->highlights, moment,
        stack_pool_add(&parts->stacks, stack, incident_scope_is_near(&parts->incident, moment->time)));
}

static void take_sample(void *context, const struct sample *sample)
{
    sample_table_add(&((struct page_parts *)context)->samples, sample);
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

static void cut_texts(json_t *object)
{
    const char *key;
    json_t *member;
    json_object_foreach (object, key, member)
        if (json_string_length(member) >= THREAD_TEXT_CAPACITY)
            json_object_set_new(object, key, json_from_long_text(json_string_value(member), THREAD_TEXT_CAPACITY));
}

static void list_groups(struct page_parts *parts, const json_t *process, json_t *list)
{
    size_t index;
    json_t *group, *pid = json_object_get(process, "pid");
    json_array_foreach (json_object_get(process, "groups"), index, group) {
        if (json_array_size(list) == LISTED_THREAD_GROUPS)
            return;
        json_t *threads = json_object_get(group, "threads");
        json_object_update_new(group, json_pack("{sO sI si}", "pid", pid, "count", (json_int_t)json_array_size(threads),
                                                "stack",
                                                stack_pool_add_names(&parts->stacks, json_object_get(group, "stack"))));
        while (json_array_size(threads) > LISTED_THREADS)
            json_array_remove(threads, json_array_size(threads) - 1);
        for (size_t i = 0; i < json_array_size(threads); i++)
            cut_texts(json_array_get(threads, i));
        cut_texts(group);
        json_array_append(list, group);
    }
}

/* Sets "thread_groups", with those of the incident's process first, and "thread_count". */
static bool describe_threads(struct page_parts *parts, json_t *data, struct error *err)
{
    struct input *input = parts->walker->input;
    json_t *processes = NULL, *process;
    if (parts->has_threads && !(input_rewind(input, err) && (processes = thread_stacks_read(input, err))) &&
        err->cause != CAUSE_MISSING)
        return false;
    json_t *groups = json_array();
    json_int_t count = 0;
    size_t index;
    json_array_foreach (processes, index, process)
        if (json_count_of(process, "pid") == parts->incident.pid)
            list_groups(parts, process, groups);
    json_array_foreach (processes, index, process) {
        count += json_count_of(process, "threads");
        if (json_count_of(process, "pid") != parts->incident.pid)
            list_groups(parts, process, groups);
    }
    json_decref(processes);
    return json_object_update_new(data, json_pack("{so sI}", "thread_groups", groups, "thread_count", count)) == 0 ||
           error_no_memory(err);
}

static bool describe_incident(const struct page_parts *parts, json_t *data)
{
    const json_t *summary = json_object_get(data, "summary");
    json_t *part;
    size_t index;
    json_array_foreach (json_object_get(json_object_get(summary, "symptom"), "account"), index, part)
        json_object_set_new(part, "phrase", json_string(findings_phrase(part)));
    const struct walker *walker = parts->walker;
    return json_object_set_new(
               data, "incident",
               json_pack("{sI sI sI}", "from",
                         (json_int_t)time_between(walker->focus, GREATER(parts->incident.from, walker->first)), "to",
                         (json_int_t)time_between(walker->focus, parts->incident.to), "request",
                         request_number(parts->incident.request))) == 0;
}

static bool fill(struct page_parts *parts, json_t *data, struct error *err)
{
    const struct observer observer = {.context = parts,
                                      .event = take_event,
                                      .derived = take_derived,
                                      .span = take_span,
                                      .moment = take_moment,
                                      .sample = take_sample,
                                      .reading = take_reading,
                                      .slice = take_slice,
                                      .loss = take_loss};
    struct walker *walker = parts->walker;
    const json_t *summary = json_object_get(data, "summary");
    parts->incident = incident_scope_of(walker, summary);
    parts->stacks = stack_pool_begin();
    parts->samples = sample_table_begin(walker, &parts->incident, &parts->stacks);
    parts->sites = call_sites_begin(&parts->stacks);
    highlights_begin(&parts->highlights, walker, &parts->incident, summary);
    if (!activity_begin(&parts->activity, walker, parts->incident.pid) ||
        !event_table_begin(&parts->table, walker, &parts->stacks))
        return error_no_memory(err);
    if (!walker_walk(walker, &observer, err) || !describe_threads(parts, data, err))
        return false;
    return (describe_incident(parts, data) && activity_describe(&parts->activity, data) &&
            event_table_describe(&parts->table, data) && highlights_describe(&parts->highlights, data) &&
            sample_table_describe(&parts->samples, data) && call_sites_describe(&parts->sites, data) &&
            stack_pool_describe(&parts->stacks, data)) ||
           error_no_memory(err);
}

static json_t *make(struct page_parts *parts, struct error *err)
{
    struct walker *walker = parts->walker;
    json_t *summary = summary_make(walker, err);
    if (!summary)
        return NULL;
    json_t *data = json_pack("{ss so so sb sb sI}", "version", FLIGHTREC_VERSION, "summary", summary, "focus",
                             json_from_time(walker->focus), "has_firing", walker->has_firing, "has_turns",
                             walker->has_turns, "process_count", (json_int_t)walker->processes.count);
    if (data ? fill(parts, data, err) : error_no_memory(err))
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
        parts->walker = walker;
        data = make(parts, err);
        activity_free(&parts->activity);
        event_table_free(&parts->table);
        highlights_free(&parts->highlights);
        sample_table_free(&parts->samples);
        call_sites_free(&parts->sites);
        stack_pool_free(&parts->stacks);
    } else {
        error_no_memory(err);
    }
    free(parts);
    walker_free(walker);
    return data;
}
