#include "report/activity.h"
#include "analysis/documents.h"
#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"
#include <math.h>
#include <stdlib.h>

/* No bin is wider than the first share of the whole, nor than the second of its distance from the focus. */
#define WIDEST_BIN_SHARE 1500
#define DISTANCE_SHARE 150
#define FINEST_BIN_SHARE 200000
#define MAX_SUBSYSTEMS 64
#define MAX_METRICS 1024
#define LISTED_METRICS 24
#define BINS_PER_POINT 4
#define MAX_LOSSES 1000

/* A part of the kernel: "sched" or "DiskIO". */
struct subsystem {
    char name[NAME_CAPACITY];
    uint64_t total, *counts;
};

struct point {
    int64_t time;
    double value;
};

struct metric {
    char name[NAME_CAPACITY];
    uint32_t pid;
    uint64_t rank;
    struct point *points;
    size_t count, capacity, last_cell;
};

static bool add_edge(struct activity *activity, size_t *count, int64_t edge)
{
    if (!ARRAY_RESERVE(activity->edges, activity->edge_capacity, *count + 1))
        return false;
    activity->edges[(*count)++] = edge;
    return true;
}

static bool make_bins(struct activity *activity)
{
    const struct walker *walker = activity->walker;
    int64_t whole = time_between(walker->first, walker->last), end = time_between(walker->focus, walker->last);
    int64_t widest = whole / WIDEST_BIN_SHARE + 1;
    int64_t finest = walker->has_firing ? LESSER(GREATER(whole / FINEST_BIN_SHARE, 10 * MICROSECOND), widest) : widest;
    size_t count = 0;
    for (int64_t edge = time_between(walker->focus, walker->first);;) {
        if (!add_edge(activity, &count, edge))
            return false;
        if (count > 1 && edge >= end)
            break;
        edge = time_add(edge, LESSER(GREATER(llabs(edge) / DISTANCE_SHARE, finest), widest));
    }
    activity->bin_count = count - 1;
    return true;
}

static uint64_t weigh_process(const void *item)
{
    const struct traced_process *process = item;
    return process->pid == 0 ? 0 : (uint64_t)process->interest << 48 | process->activity;
}

static bool choose_lanes(struct activity *activity, uint32_t first_pid)
{
    void *top[MAX_LANES];
    struct traced_process *first = item_set_find(&activity->walker->processes, first_pid);
    if (first)
        first->interest = UINT16_MAX;
    activity->lane_count = item_set_top(&activity->walker->processes, weigh_process, top, MAX_LANES);
    for (size_t i = 0; i < activity->lane_count; i++) {
        activity->lanes[i].process = top[i];
        if (!id_map_put(&activity->lane_of_pid, activity->lanes[i].process->pid, &activity->lanes[i]))
            return false;
    }
    return true;
}

static void assign_subsystem(struct activity *activity, const struct event_type *type)
{
    const char *slash = strchr(type->name, '/');
    if (type->session != SESSION_KERNEL || type->role == ROLE_BOOKKEEPING || !slash)
        return;
    char name[NAME_CAPACITY];
    text_put(name, strcspn(slash + 1, ":/") + 1, slash + 1);
    uint64_t key = key_with_text(0, name);
    struct subsystem *subsystem = item_set_find(&activity->subsystems, key);
    if (!subsystem && !(subsystem = item_set_add(&activity->subsystems, key)))
        return;
    memcpy(subsystem->name, name, strlen(name) + 1);
    subsystem->total += type->count;
    activity->subsystem_of_type[type->index] = subsystem;
}

bool activity_begin(struct activity *activity, const struct walker *walker, uint32_t first_pid)
{
    activity->walker = walker;
    activity->subsystems = ITEM_SET_OF(struct subsystem, MAX_SUBSYSTEMS);
    activity->metrics = ITEM_SET_OF(struct metric, MAX_METRICS);
    for (size_t i = 0; i < walker->types.count; i++)
        assign_subsystem(activity, walker->types.items[i]);
    return (activity->losses = json_array()) && make_bins(activity) && choose_lanes(activity, first_pid);
}

/* Times come in order, or nearly, so the search starts where the last ended. */
static size_t bin_of(struct activity *activity, int64_t from_focus)
{
    size_t bin = activity->current_bin;
    while (bin + 1 < activity->bin_count && activity->edges[bin + 1] <= from_focus)
        bin++;
    while (bin > 0 && activity->edges[bin] > from_focus)
        bin--;
    return activity->current_bin = bin;
}

static void add_to(struct activity *activity, uint64_t **series, size_t bin, uint64_t amount)
{
    if (*series || (*series = calloc(activity->bin_count, sizeof **series)))
        (*series)[bin] += amount;
    else
        activity->failed = true;
}

static struct lane *lane_of(struct activity *activity, uint32_t pid)
{
    struct lane *lane = id_map_get(&activity->lane_of_pid, pid);
    return lane ? lane : &activity->lanes[activity->lane_count];
}

void activity_add_event(struct activity *activity, const struct event *event, const struct event_type *type)
{
    bool is_idle_sample = type->role == ROLE_CPU_SAMPLE && (event->pid == 0 || event->tid == 0);
    if (type->role == ROLE_BOOKKEEPING || type->role == ROLE_METRIC || is_idle_sample)
        return;
    size_t bin = bin_of(activity, time_between(activity->walker->focus, event->time));
    size_t series = type->role == ROLE_CPU_SAMPLE ? SERIES_SAMPLES : event->session;
    add_to(activity, &lane_of(activity, event->pid)->series[series], bin, 1);
    if (activity->subsystem_of_type[type->index])
        add_to(activity, &activity->subsystem_of_type[type->index]->counts, bin, 1);
}

void activity_add_slice(struct activity *activity, const struct slice *slice)
{
    int64_t start = time_between(activity->walker->focus, slice->start);
    int64_t end = time_between(activity->walker->focus, slice->end);
    uint64_t **series = &lane_of(activity, slice->pid)->series[SERIES_CPU];
    for (size_t bin = bin_of(activity, end) + 1; bin-- > 0 && end > start; end = activity->edges[bin])
        add_to(activity, series, bin, (uint64_t)GREATER(time_between(GREATER(start, activity->edges[bin]), end), 0));
}

/* A Meter's series has its tags after the name. */
static bool is_in_evidence(const struct walker *walker, const char *name)
{
    const json_t *firing = json_array_get(json_object_get(input_manifest(walker->input), "firings"), 0), *event;
    size_t index;
    json_array_foreach (json_object_get(firing, "evidence"), index, event) {
        const char *named = json_text_of(json_object_get(event, "fields"), "name");
        if (text_same(named, name) || glob_match_part(named, name, strcspn(name, " ")))
            return true;
    }
    return false;
}

static struct metric *find_metric(struct activity *activity, const struct reading *reading)
{
    uint64_t key = key_with_text(reading->pid, reading->name);
    struct metric *metric = item_set_find(&activity->metrics, key);
    const struct lane *lane = lane_of(activity, reading->pid);
    if (metric || (!lane->process && reading->pid != EVENT_NO_ID) || !(metric = item_set_add(&activity->metrics, key)))
        return metric;
    text_put(metric->name, sizeof metric->name, reading->name);
    metric->pid = reading->pid;
    size_t place = lane->process ? 2 * (size_t)(lane - activity->lanes) : 1;
    uint64_t tier = is_in_evidence(activity->walker, reading->name) ? 3
                    : text_starts_with(reading->name, "counter/")   ? 1
                                                                    : 2;
    metric->rank = tier * 2 * MAX_LANES - place;
    return metric;
}

/* Of the readings that share a few bins, the one that strays furthest is kept, so that no spike is lost. */
void activity_add_reading(struct activity *activity, const struct reading *reading)
{
    struct metric *metric = find_metric(activity, reading);
    if (!metric)
        return;
    struct point point = {time_between(activity->walker->focus, reading->time), reading->value};
    size_t cell = bin_of(activity, point.time) / BINS_PER_POINT;
    if (metric->count > 1 && cell <= metric->last_cell) {
        struct point *last = &metric->points[metric->count - 1];
        if (fabs(point.value - last[-1].value) > fabs(last->value - last[-1].value))
            *last = point;
    } else if (ARRAY_RESERVE(metric->points, metric->capacity, metric->count + 1)) {
        metric->points[metric->count++] = point;
        metric->last_cell = cell;
    }
}

/* Past the limit, the session's last loss grows to cover the rest. */
void activity_add_loss(struct activity *activity, const struct loss *loss)
{
    const char *session = session_kind_name(loss->session);
    json_int_t to = time_between(activity->walker->focus, loss->to);
    size_t count = json_array_size(activity->losses);
    if (loss->place == LOSS_TAP)
        return;
    for (size_t i = count; count >= MAX_LOSSES && i-- > 0;) {
        json_t *last = json_array_get(activity->losses, i);
        if (strcmp(json_text_of(last, "session"), session) == 0) {
            json_integer_set(json_object_get(last, "to"), GREATER(to, json_count_of(last, "to")));
            json_integer_set(json_object_get(last, "count"),
                             time_add(json_count_of(last, "count"), (int64_t)loss->count));
            return;
        }
    }
    json_array_append_new(activity->losses,
                          json_pack("{sI sI ss ss sI}", "from",
                                    (json_int_t)time_between(activity->walker->focus, loss->from), "to", to, "session",
                                    session, "where", loss_place_name(loss->place), "count", (json_int_t)loss->count));
}

static json_t *describe_series(const struct activity *activity, const uint64_t *series, uint64_t unit)
{
    if (!series)
        return json_null();
    json_t *list = json_array();
    json_int_t zeros = 0;
    for (size_t bin = 0; bin < activity->bin_count; bin++) {
        json_int_t amount = (json_int_t)(series[bin] / unit);
        if (amount != 0 && zeros > 0)
            json_array_append_new(list, json_integer(-zeros));
        if (amount != 0)
            json_array_append_new(list, json_integer(amount));
        zeros = amount == 0 ? zeros + 1 : 0;
    }
    return list;
}

static json_t *describe_lanes(const struct activity *activity)
{
    json_t *list = json_array();
    for (const struct lane *lane = activity->lanes; lane <= &activity->lanes[activity->lane_count]; lane++) {
        const struct traced_process *process = lane->process;
        json_array_append_new(list, json_pack("{so ss so so so so}", "pid",
                                              json_from_id(process ? process->pid : EVENT_NO_ID), "name",
                                              process ? process->name : "", "kernel",
                                              describe_series(activity, lane->series[SERIES_KERNEL], 1), "user",
                                              describe_series(activity, lane->series[SERIES_USER], 1), "cpu_us",
                                              describe_series(activity, lane->series[SERIES_CPU], MICROSECOND),
                                              "samples", describe_series(activity, lane->series[SERIES_SAMPLES], 1)));
    }
    return list;
}

static uint64_t weigh_subsystem(const void *item)
{
    const struct subsystem *subsystem = item;
    return subsystem->counts ? subsystem->total : 0;
}

static json_t *describe_subsystems(const struct activity *activity)
{
    json_t *list = json_array();
    void *top[MAX_KERNEL_LANES];
    size_t count = item_set_top(&activity->subsystems, weigh_subsystem, top, MAX_KERNEL_LANES);
    for (size_t i = 0; i < count; i++) {
        const struct subsystem *subsystem = top[i];
        json_array_append_new(list, json_pack("{ss so}", "name", subsystem->name, "counts",
                                              describe_series(activity, subsystem->counts, 1)));
    }
    return list;
}

static uint64_t weigh_metric(const void *metric)
{
    return ((const struct metric *)metric)->rank;
}

static json_t *describe_metrics(const struct activity *activity)
{
    json_t *list = json_array();
    void *top[LISTED_METRICS];
    size_t count = item_set_top(&activity->metrics, weigh_metric, top, LISTED_METRICS);
    for (size_t i = 0; i < count; i++) {
        const struct metric *metric = top[i];
        json_t *points = json_array();
        for (const struct point *point = metric->points; point && point < metric->points + metric->count; point++)
            json_array_append_new(points, json_pack("[If]", (json_int_t)point->time, point->value));
        json_array_append_new(
            list, json_pack("{ss so so}", "name", metric->name, "pid", json_from_id(metric->pid), "points", points));
    }
    return list;
}

bool activity_describe(const struct activity *activity, json_t *data)
{
    json_t *edges = json_array();
    for (size_t i = 0; i <= activity->bin_count; i++)
        json_array_append_new(edges, json_integer(activity->edges[i]));
    json_t *members =
        json_pack("{so so so so sO}", "edges", edges, "lanes", describe_lanes(activity), "subsystems",
                  describe_subsystems(activity), "metrics", describe_metrics(activity), "losses", activity->losses);
    return json_object_update_new(data, members) == 0 && !activity->failed;
}

void activity_free(struct activity *activity)
{
    for (size_t i = 0; i <= activity->lane_count; i++)
        for (size_t series = 0; series < SERIES_COUNT; series++)
            free(activity->lanes[i].series[series]);
    for (size_t i = 0; i < activity->subsystems.count; i++)
        free(((struct subsystem *)activity->subsystems.items[i])->counts);
    for (size_t i = 0; i < activity->metrics.count; i++)
        free(((struct metric *)activity->metrics.items[i])->points);
    item_set_free(&activity->subsystems);
    item_set_free(&activity->metrics);
    id_map_free(&activity->lane_of_pid, NULL);
    json_decref(activity->losses);
    free(activity->edges);
}
