#include "report/mishaps.h"
#include "analysis/documents.h"
#include "base/array.h"
#include "report/stack_pool.h"

#define MAX_GROUPS 500
#define LISTED_GROUPS 25
#define LISTED_FAILURES 20

/* Its example is the last up to the firing, or else the first after it. */
struct exception_group {
    uint64_t count;
    int64_t first, last;
    struct moment example;
    json_t *stack;
    uint64_t stack_key;
    bool is_latest;
};

struct mishaps mishaps_begin(struct walker *walker)
{
    return (struct mishaps){.walker = walker,
                            .groups = ITEM_SET_OF(struct exception_group, MAX_GROUPS),
                            .failures = RANKING_OF(struct moment, LISTED_FAILURES)};
}

int64_t nearness(const struct walker *walker, int64_t time)
{
    int64_t distance = time_between(time, walker->focus);
    return distance < 0 ? distance : -distance;
}

int moment_compare_times(const void *left, const void *right)
{
    const struct moment *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

static void keep_stack(struct mishaps *mishaps, struct exception_group *group, const struct event *origin)
{
    struct input *input = mishaps->walker->input;
    uint64_t key = stack_key(input, origin, &mishaps->scratch);
    if (group->stack && group->stack_key == key)
        return;
    json_decref(group->stack);
    group->stack = json_array();
    group->stack_key = key;
    size_t own = 0;
    while (own < origin->frame_count && !symbols_find(input, origin, own)->is_application)
        own++;
    for (size_t i = 0; i < origin->frame_count;) {
        char mark[STACK_MARK_CAPACITY];
        size_t gap = stack_gap(i, origin->frame_count, own, mark);
        json_array_append_new(group->stack,
                              gap ? json_string(mark) : json_from_frame(input, origin->frames[i], &mishaps->scratch));
        i += GREATER(gap, 1);
    }
}

static void add_exception(struct mishaps *mishaps, const struct moment *moment, const struct event *origin)
{
    mishaps->exception_count++;
    uint64_t key = key_with_text(0, moment->title);
    struct exception_group *group = item_set_find(&mishaps->groups, key);
    if (!group && !(group = item_set_add(&mishaps->groups, key)))
        return;
    if (group->count == 0)
        group->first = moment->time;
    group->last = moment->time;
    if (group->count++ == 0 || moment->time <= mishaps->walker->focus) {
        group->example = *moment;
        keep_stack(mishaps, group, origin);
    }
}

void mishaps_add(struct mishaps *mishaps, const struct moment *moment, const struct event *origin)
{
    if (moment->kind == MOMENT_EXCEPTION) {
        add_exception(mishaps, moment, origin);
    } else if (moment->kind == MOMENT_FAILURE) {
        mishaps->failure_count++;
        ranking_offer(&mishaps->failures, nearness(mishaps->walker, moment->time), moment);
    }
}

static json_t *describe_moment(const struct walker *walker, const struct moment *moment, const char *title_key,
                               const char *text_key)
{
    return json_pack("{ss ss so so so ss}", title_key, moment->title, text_key, moment->text, "time",
                     json_from_time(moment->time), "pid", json_from_id(moment->pid), "tid", json_from_id(moment->tid),
                     "process", walker_process_name(walker, moment->pid));
}

static json_t *describe_group(const struct walker *walker, const struct exception_group *group)
{
    json_t *entry = describe_moment(walker, &group->example, "type", "message");
    json_object_update_new(entry, json_pack("{sI so so sO?}", "count", (json_int_t)group->count, "first",
                                            json_from_time(group->first), "last", json_from_time(group->last), "stack",
                                            group->stack));
    return entry;
}

/* The one thrown last before the firing leads, however rare it is. */
static uint64_t weigh_group(const void *item)
{
    const struct exception_group *group = item;
    return group->is_latest ? UINT64_MAX : group->count;
}

static void mark_latest(const struct mishaps *mishaps)
{
    struct exception_group *latest = NULL;
    for (size_t i = 0; mishaps->walker->has_firing && i < mishaps->groups.count; i++) {
        struct exception_group *group = mishaps->groups.items[i];
        if (group->example.time <= mishaps->walker->focus && (!latest || group->example.time > latest->example.time))
            latest = group;
    }
    if (latest)
        latest->is_latest = true;
}

void mishaps_describe(struct mishaps *mishaps, json_t *summary)
{
    json_t *groups = json_array(), *failures = json_array();
    void *top[LISTED_GROUPS];
    mark_latest(mishaps);
    size_t count = item_set_top(&mishaps->groups, weigh_group, top, LISTED_GROUPS);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(groups, describe_group(mishaps->walker, top[i]));
    const struct moment *moments = ranking_sort(&mishaps->failures, moment_compare_times);
    for (size_t i = 0; i < mishaps->failures.count; i++)
        json_array_append_new(failures, describe_moment(mishaps->walker, &moments[i], "cause", "detail"));
    json_object_update_new(summary, json_pack("{so sI so sI}", "exceptions", groups, "exception_count",
                                              (json_int_t)mishaps->exception_count, "failures", failures,
                                              "failure_count", (json_int_t)mishaps->failure_count));
}

void mishaps_free(struct mishaps *mishaps)
{
    for (size_t i = 0; i < mishaps->groups.count; i++)
        json_decref(((struct exception_group *)mishaps->groups.items[i])->stack);
    item_set_free(&mishaps->groups);
    ranking_free(&mishaps->failures);
    buffer_free(&mishaps->scratch);
}
