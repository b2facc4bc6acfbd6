#include "analysis/walker.h"
#include "analysis/pairing.h"
#include "analysis/remarks.h"
#include "analysis/requests.h"
#include "analysis/roles.h"
#include "analysis/scheduling.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "snapshot/hosts.h"
#include <stdlib.h>

#define MAX_PROCESSES 32768
#define MAX_DERIVERS 24
#define WINDOWS_TICK 100 /* Nanoseconds. */
#define MAX_THREADS 100000
#define RUNNING_MANAGED_CODE 2
/* The runtime's own profiler sweeps about every millisecond. Sweeps further apart than this are separate sightings. */
#define LONGEST_SWEEP (20 * MILLISECOND)
#define OTHER_TYPES "(other types)"

/* The first two give moments. The rest are derived only for an observer that takes them as they are. */
enum { EXCEPTION_DERIVER, EXIT_DERIVER, FIRST_OTHER_DERIVER };
static const char *const event_sources[] = {"dotnet.exception",  "process.exit",      "dotnet.log",
                                            "dotnet.starvation", "dotnet.allocation", "dotnet.heap"};

struct walk {
    struct walker *walker;
    const struct observer *observer;
    struct source_spec specs[MAX_DERIVERS];
    struct deriver *derivers[MAX_DERIVERS];
    struct span_kind *kinds[MAX_DERIVERS];
    size_t deriver_count;
    struct pairing spans;
    struct requests requests;
    struct scheduling scheduling;
    int64_t sample_period; /* For samples that do not say. */
    struct item_set swept; /* Of int64_t: when the runtime last looked at each thread. */
    bool has_samples;
    int64_t host_ends[MOST_HOSTS]; /* The time of each host's latest event. */
    struct text_scratch scratch;
    /* What is being derived from. */
    size_t deriver;
    const struct event *event;
};

bool manifest_time(const json_t *object, const char *key, int64_t *time)
{
    return timestamp_parse(json_text_of(object, key), time, NULL);
}

static void cover(struct walker *walker, int64_t time)
{
    walker->first = LESSER(walker->first, time);
    walker->last = GREATER(walker->last, time);
}

static void read_incident(struct walker *walker, const json_t *manifest)
{
    const json_t *firings = json_object_get(manifest, "firings"), *firing;
    size_t index;
    int64_t time;
    json_array_foreach (firings, index, firing)
        if (manifest_time(firing, "time", &time))
            cover(walker, time);
    if (manifest_time(manifest, "end", &time))
        cover(walker, time);

    firing = json_array_get(firings, 0);
    walker->has_firing = manifest_time(firing, "time", &time);
    walker->focus = walker->has_firing ? time : TIME_NEVER;
    const json_t *evidence = json_object_get(firing, "evidence");
    const json_t *pid = json_object_get(json_array_get(evidence, json_array_size(evidence) - 1), "pid");
    walker->subject = json_is_integer(pid) ? (uint32_t)json_integer_value(pid) : EVENT_NO_ID;
}

struct walker *walker_create(struct input *input)
{
    struct walker *walker = calloc(1, sizeof *walker);
    if (!walker)
        return NULL;
    walker->input = input;
    walker->types = ITEM_SET_OF(struct event_type, MAX_EVENT_TYPES);
    walker->processes = ITEM_SET_OF(struct traced_process, MAX_PROCESSES);
    walker->span_kinds = ITEM_SET_OF(struct span_kind, MAX_SPAN_KINDS);
    walker->first = INT64_MAX;
    walker->last = INT64_MIN;
    read_incident(walker, input_manifest(input));
    return walker;
}

void walker_free(struct walker *walker)
{
    if (!walker)
        return;
    item_set_free(&walker->types);
    item_set_free(&walker->processes);
    item_set_free(&walker->span_kinds);
    free(walker);
}

const char *walker_process_name(const struct walker *walker, uint32_t pid)
{
    const struct traced_process *process = item_set_find(&walker->processes, pid);
    return process ? process->name : "";
}

uint64_t walker_request_of_thread(const struct walker *walker, const struct event *event)
{
    return requests_of_thread(walker->requests, event->pid, event->tid);
}

uint64_t walker_request_of_event(const struct walker *walker, const struct event *event)
{
    return requests_of_event(walker->requests, event);
}

double walker_seconds(const struct walker *walker, int64_t time)
{
    return (double)time_between(walker->focus, time) / (double)SECOND;
}

static struct span_kind *find_span_kind(struct walker *walker, const char *name, bool is_paired)
{
    uint64_t key = key_with_text(0, name);
    struct span_kind *kind = item_set_find(&walker->span_kinds, key);
    if (!kind && (kind = item_set_add(&walker->span_kinds, key))) {
        kind->index = walker->span_kinds.count - 1;
        kind->is_paired = is_paired;
        text_put(kind->name, sizeof kind->name, name);
    }
    return kind;
}

static void classify(struct walk *walk, const struct schema *schema, struct event_type *type)
{
    text_extend(type->name, sizeof type->name, schema->provider);
    text_extend(type->name, sizeof type->name, "/");
    text_extend(type->name, sizeof type->name, schema->name);
    for (size_t i = 0; i < walk->deriver_count; i++)
        if (source_takes(&walk->specs[i], schema) != INTEREST_NONE)
            type->derivers |= 1u << i;
    type->role = role_of(schema);
    if (type->role == ROLE_START || type->role == ROLE_STOP) {
        char name[NAME_CAPACITY];
        role_span_name(schema, name);
        type->span_kind = find_span_kind(walk->walker, name, role_is_declared(schema));
    }
}

static struct event_type *find_type(struct walk *walk, const struct event *event)
{
    struct item_set *types = &walk->walker->types;
    uint64_t key = key_with_text(key_with_text(0, event->schema->provider), event->schema->name);
    struct event_type *type = item_set_find(types, key);
    if (type || types->count == types->limit)
        return type ? type : types->items[types->count - 1];
    if (!(type = item_set_add(types, key)))
        return NULL;
    type->index = types->count - 1;
    type->session = event->session;
    if (types->count == types->limit)
        text_put(type->name, sizeof type->name, OTHER_TYPES);
    else
        classify(walk, event->schema, type);
    return type;
}

static struct event_type *type_of(struct walk *walk, const struct event *event)
{
    struct walker *walker = walk->walker;
    uint64_t serial = event->schema->serial;
    size_t slot = serial % WALKER_REMEMBERED_SCHEMAS;
    if (!walker->remembered[slot].type || walker->remembered[slot].serial != serial) {
        walker->remembered[slot].serial = serial;
        walker->remembered[slot].type = find_type(walk, event);
    }
    return walker->remembered[slot].type;
}

static struct traced_process *process_of(struct walker *walker, const struct event *event)
{
    if (event->pid == EVENT_NO_ID)
        return NULL;
    struct traced_process *process = item_set_find(&walker->processes, event->pid);
    if (!process && (process = item_set_add(&walker->processes, event->pid)))
        process->pid = event->pid;
    if (!process || !event->process)
        return process;
    process->is_named_by_user |= event->session == SESSION_USER;
    if ((event->session == SESSION_USER || !process->is_named_by_user) && strcmp(process->name, event->process) != 0)
        text_put(process->name, sizeof process->name, event->process);
    return process;
}

static void count(struct walker *walker, const struct event *event, struct event_type *type,
                  struct traced_process *process)
{
    walker->events++;
    cover(walker, event->time);
    type->count++;
    type->count_before_focus += event->time <= walker->focus;
    if (process) {
        process->count++;
        process->activity += type->role != ROLE_BOOKKEEPING;
    }
}

static void tell_moment(struct walk *walk, const struct event *event, uint64_t request)
{
    bool is_exit = walk->deriver == EXIT_DERIVER;
    struct moment moment = (is_exit ? moment_of_exit : moment_of_exception)(event, &walk->scratch);
    moment.request = request;
    if (is_exit)
        pairing_retire(&walk->spans, moment.pid, moment.time);
    if (walk->observer->moment)
        walk->observer->moment(walk->observer->context, &moment, walk->event);
}

static void take_derived(void *context, const struct derived *derived)
{
    struct walk *walk = context;
    const char *source = walk->specs[walk->deriver].name;
    const struct span_kind *kind = walk->kinds[walk->deriver];
    bool is_request = strcmp(source, "http.request") == 0;
    struct derivation from = {.origin = walk->event, .span = kind ? pairing_span_id(kind, derived) : 0};
    from.request = is_request ? from.span : requests_of_event(&walk->requests, derived->event);
    if (is_request && derived->phase == DERIVED_START)
        requests_start(&walk->requests, from.span, derived->event);
    else if (is_request)
        requests_stop(&walk->requests, from.span);

    if (walk->observer->derived)
        walk->observer->derived(walk->observer->context, source, derived, &from);
    if (kind)
        pairing_derive(&walk->spans, kind, derived, from.request);
    else if (walk->deriver < FIRST_OTHER_DERIVER)
        tell_moment(walk, derived->event, from.request);
}

static void start_span(struct walk *walk, const struct event *event, struct span_kind *kind)
{
    char name[NAME_CAPACITY];
    struct span_kind *work =
        role_work_name(event, &walk->scratch, name) ? find_span_kind(walk->walker, name, false) : NULL;
    pairing_start(&walk->spans, kind, work ? work : kind, event, requests_of_event(&walk->requests, event));
}

static void take_sample(struct walk *walk, const struct event *event)
{
    walk->has_samples = true;
    if (!walk->observer->sample || event->pid == 0)
        return;
    struct sample sample = {event, walk->sample_period, walker_request_of_thread(walk->walker, event)};
    if (!event_integer(event, "period", &sample.period) || (sample.period > 0 && sample.period <= MINUTE))
        walk->observer->sample(walk->observer->context, &sample);
}

/* In a trace by dotnet-trace, the runtime's sweeps are all the samples there are. */
static void take_sweep(struct walk *walk, const struct event *event)
{
    uint64_t key = key_with_number(event->pid, event->tid);
    int64_t type, *swept = item_set_find(&walk->swept, key);
    if (!walk->observer->sample || walk->has_samples || (!swept && !(swept = item_set_add(&walk->swept, key))))
        return;
    struct sample sample = {event, time_between(*swept, event->time), walker_request_of_thread(walk->walker, event)};
    *swept = event->time;
    if (event_integer(event, "Type", &type) && type == RUNNING_MANAGED_CODE && sample.period > 0 &&
        sample.period <= LONGEST_SWEEP)
        walk->observer->sample(walk->observer->context, &sample);
}

static void take_sample_period(struct walk *walk, const struct event *event)
{
    int64_t source, ticks;
    if (event_integer(event, "SampleSource", &source) && source == 0 && event_integer(event, "NewInterval", &ticks) &&
        ticks > 0 && ticks <= SECOND / WINDOWS_TICK)
        walk->sample_period = ticks * WINDOWS_TICK;
}

static void interpret(struct walk *walk, const struct event *event, const struct event_type *type)
{
    const struct host *host = input_current_host(walk->walker->input);
    if (host)
        walk->host_ends[host->index] = event->time;
    walk->event = event;
    for (walk->deriver = 0; type->derivers >> walk->deriver; walk->deriver++)
        if (type->derivers >> walk->deriver & 1 &&
            (walk->observer->derived || walk->deriver < FIRST_OTHER_DERIVER || walk->kinds[walk->deriver]))
            deriver_feed(walk->derivers[walk->deriver], event, take_derived, walk);
    if (type->role == ROLE_START && type->span_kind)
        start_span(walk, event, type->span_kind);
    else if (type->role == ROLE_STOP && type->span_kind)
        pairing_stop(&walk->spans, type->span_kind, event);
    else if (type->role == ROLE_ACTIVITY)
        requests_switch(&walk->requests, event);
    else if (type->role == ROLE_CPU_SAMPLE)
        take_sample(walk, event);
    else if (type->role == ROLE_MANAGED_STACK)
        take_sweep(walk, event);
    else if (type->role == ROLE_SAMPLE_PERIOD)
        take_sample_period(walk, event);
    else if (type->role == ROLE_SWITCH)
        scheduling_switch(&walk->scheduling, event, host ? host->index : 0);
    else if (type->role == ROLE_THREAD_NAME || type->role == ROLE_BOOKKEEPING)
        scheduling_name_thread(&walk->scheduling, event);
    else if (type->role != ROLE_NONE)
        remarks_tell(walk->observer, type->role, event, host ? host->offset : 0, &walk->scratch);
}

static bool add_deriver(struct walk *walk, enum source_kind kind, const char *name, struct error *err)
{
    size_t index = walk->deriver_count;
    walk->specs[index] = (struct source_spec){.kind = kind, .name = name};
    if (kind == SOURCE_SPAN && !(walk->kinds[index] = find_span_kind(walk->walker, name, true)))
        return error_no_memory(err);
    if (!deriver_create(&walk->specs[index], &walk->derivers[index], err))
        return false;
    walk->deriver_count++;
    return true;
}

static bool add_derivers(struct walk *walk, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(event_sources); i++)
        if (!add_deriver(walk, SOURCE_ON, event_sources[i], err))
            return false;
    for (const char *const *name = builtin_names(SOURCE_SPAN); *name && walk->deriver_count < MAX_DERIVERS; name++)
        if (!add_deriver(walk, SOURCE_SPAN, *name, err))
            return false;
    return true;
}

static bool take_events(struct walk *walk, struct error *err)
{
    struct walker *walker = walk->walker;
    const struct observer *observer = walk->observer;
    const struct event *event;
    enum read_result result;
    while ((result = input_next(walker->input, &event, err)) == READ_EVENT) {
        struct event_type *type = type_of(walk, event);
        if (!type)
            return error_no_memory(err);
        if (!walker->has_walked)
            count(walker, event, type, process_of(walker, event));
        if (observer->event)
            observer->event(observer->context, event, type);
        interpret(walk, event, type);
        if (observer->has_failed && *observer->has_failed)
            break;
    }
    return result != READ_FAILED;
}

/* One host's recording can end long before another's. */
static int64_t end_of_recording(const void *context, uint32_t pid)
{
    const struct walk *walk = context;
    const struct hosts *hosts = input_hosts(walk->walker->input);
    const struct host_process *process = hosts ? hosts_find_process(hosts, pid) : NULL;
    if (!process)
        return walk->walker->last;
    int64_t end = walk->host_ends[process->host->index], stated;
    bool is_stated = manifest_time(input_manifest(process->host->input), "end", &stated);
    return is_stated ? GREATER(end, time_add(stated, -process->host->offset)) : end;
}

static void finish(struct walk *walk)
{
    struct walker *walker = walk->walker;
    if (walker->first > walker->last)
        walker->first = walker->last = 0;
    if (!walker->has_firing)
        walker->focus = walker->last;
    pairing_finish(&walk->spans, end_of_recording, walk);
    walker->has_turns = walk->requests.switched.count > 0;
    requests_finish(&walk->requests, walker->last);
    walker->requests = NULL;
    walker->forgotten_spans = walk->spans.evictions;
    for (size_t i = 0; i < walk->deriver_count; i++)
        deriver_free(walk->derivers[i]);
    scheduling_free(&walk->scheduling);
    item_set_free(&walk->swept);
    text_scratch_free(&walk->scratch);
    walker->has_walked = true;
}

bool walker_walk(struct walker *walker, const struct observer *observer, struct error *err)
{
    if (walker->has_walked && !input_rewind(walker->input, err))
        return false;
    struct walk walk = {.walker = walker, .observer = observer, .spans.observer = observer};
    walk.requests = requests_begin(observer);
    walk.scheduling = scheduling_begin(observer, &walk.requests);
    walk.swept = ITEM_SET_OF(int64_t, MAX_THREADS);
    walk.sample_period = MILLISECOND;
    walker->requests = &walk.requests;
    bool is_done = add_derivers(&walk, err) && take_events(&walk, err);
    finish(&walk);
    return is_done;
}
