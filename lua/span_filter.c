#include "lua/span_filter.h"
#include "base/array.h"
#include "base/id_map.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "event/match.h"
#include "lua/wire.h"
#include <stdlib.h>

/* The library remembers only for a while that a process has ended. */
#define LONGEST_HOLD SECOND
#define MOST_HELD 4096
#define ALL_SAMPLED 64
#define SAMPLE_PERIOD 1024

struct test {
    struct match *match;
    struct matcher *matcher;
    uint64_t serial; /* Of the schema that the matcher is for. */
};

struct reader {
    struct test *tests;
    size_t test_count;
    int64_t limit, slowest;
    bool skips_streams;
    bool has_matched; /* The span at hand. */
    struct span_tally tally;
};

struct held_start {
    struct held_start *older, *newer;
    uint64_t key;
    int64_t started;
    struct schema *schema;
    struct buffer event; /* As wire_append_event. */
};

struct span_filter {
    struct reader *readers;
    size_t reader_count, reader_capacity;
    int64_t hold;
    struct id_map by_key;
    struct held_start *oldest, *newest, *spare;
    uint64_t stops;
    struct buffer scratch;
};

bool span_filter_add_reader(struct span_filter **filter, const struct span_reader *wish, struct error *err)
{
    if (!*filter && (*filter = calloc(1, sizeof **filter)))
        (*filter)->hold = LONGEST_HOLD;
    struct span_filter *self = *filter;
    if (!self || !ARRAY_RESERVE(self->readers, self->reader_capacity, self->reader_count + 1))
        return error_no_memory(err);
    struct reader *reader = &self->readers[self->reader_count];
    size_t count = json_array_size(wish->matches);
    *reader = (struct reader){.tests = calloc(count + 1, sizeof *reader->tests),
                              .test_count = count,
                              .limit = wish->limit,
                              .slowest = -1,
                              .skips_streams = wish->skips_streams};
    if (!reader->tests)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++)
        if (!(reader->tests[i].match = match_create(json_array_get(wish->matches, i), err)))
            return false;
    /* Half leaves room for a start that is told late, behind younger ones. */
    if (wish->limit)
        self->hold = LESSER(self->hold, wish->limit / 2);
    self->reader_count++;
    return true;
}

size_t span_filter_reader_count(const struct span_filter *filter)
{
    return filter->reader_count;
}

static bool hold(struct span_filter *filter, const struct derived *start)
{
    struct held_start *held = filter->spare ? filter->spare : calloc(1, sizeof *held);
    if (!held)
        return false;
    filter->spare = held;
    buffer_clear(&held->event);
    wire_append_event(&held->event, start->event);
    if (held->event.failed || !id_map_put(&filter->by_key, start->key, held))
        return false;
    filter->spare = held->older;
    *held = (struct held_start){filter->newest, NULL, start->key, start->started, schema_retain(start->event->schema),
                                held->event};
    *(held->older ? &held->older->newer : &filter->oldest) = held;
    filter->newest = held;
    return true;
}

static void forget(struct span_filter *filter, struct held_start *held)
{
    id_map_remove(&filter->by_key, held->key);
    *(held->older ? &held->older->newer : &filter->oldest) = held->newer;
    *(held->newer ? &held->newer->older : &filter->newest) = held->older;
    schema_release(held->schema);
    held->older = filter->spare;
    filter->spare = held;
}

static void release(struct span_filter *filter, struct held_start *held, derived_sink *sink, void *context)
{
    struct event event;
    wire_view_event(held->event.data, held->schema, &event);
    sink(context, &(struct derived){DERIVED_START, held->key, held->started, &event, false});
    forget(filter, held);
}

/* False when out of memory. */
static bool try_matches(struct reader *reader, const struct event *event, struct buffer *scratch)
{
    reader->has_matched = true;
    for (size_t i = 0; i < reader->test_count && reader->has_matched; i++) {
        struct test *test = &reader->tests[i];
        if (!test->matcher || test->serial != event->schema->serial) {
            free(test->matcher);
            test->serial = event->schema->serial;
            if (!(test->matcher = matcher_create(test->match, event->schema)))
                return false;
        }
        reader->has_matched = matcher_accepts(test->matcher, event, scratch) == (i == 0);
    }
    return true;
}

static bool is_stream(const struct event *event, struct buffer *scratch)
{
    struct value value;
    return event_field(event, "stream", scratch, &value) && value.kind == VALUE_BOOL && value.boolean;
}

static bool is_wanted_by(struct reader *reader, const struct event *start, const struct event *stop,
                         struct buffer *scratch)
{
    if (!try_matches(reader, reader->limit ? start : stop, scratch))
        return true;
    if (!reader->limit || !reader->has_matched)
        return reader->has_matched;
    int64_t duration = stop->time - start->time;
    if (duration > reader->limit || (reader->skips_streams && is_stream(start, scratch)))
        return true;
    bool is_slowest = duration > reader->slowest;
    reader->slowest = GREATER(reader->slowest, duration);
    return is_slowest;
}

static bool is_wanted(struct span_filter *filter, const struct held_start *held, const struct event *stop)
{
    struct event start;
    wire_view_event(held->event.data, held->schema, &start);
    bool is_wanted = ++filter->stops <= ALL_SAMPLED || filter->stops % SAMPLE_PERIOD == 0;
    for (size_t i = 0; i < filter->reader_count; i++)
        is_wanted |= is_wanted_by(&filter->readers[i], &start, stop, &filter->scratch);
    return is_wanted;
}

void span_filter_take(struct span_filter *filter, const struct derived *span, derived_sink *sink, void *context)
{
    bool is_new = span->phase == DERIVED_START && !span->is_repeated && span->started == span->event->time;
    if (is_new && filter->by_key.count == MOST_HELD)
        release(filter, filter->oldest, sink, context);
    struct held_start *held = id_map_get(&filter->by_key, span->key);
    if (is_new && !held && hold(filter, span))
        return;
    if (!held || span->phase != DERIVED_STOP || is_wanted(filter, held, span->event)) {
        if (held)
            release(filter, held, sink, context);
        sink(context, span);
        return;
    }
    for (struct reader *reader = filter->readers; reader < filter->readers + filter->reader_count; reader++) {
        reader->tally.spans++;
        reader->tally.matched += reader->has_matched;
    }
    forget(filter, held);
}

int64_t span_filter_due(const struct span_filter *filter)
{
    return filter && filter->oldest ? time_add(filter->oldest->started, filter->hold) : TIME_NEVER;
}

void span_filter_release(struct span_filter *filter, int64_t time, derived_sink *sink, void *context)
{
    while (filter && filter->oldest && span_filter_due(filter) <= time)
        release(filter, filter->oldest, sink, context);
}

struct span_tally span_filter_take_tally(struct span_filter *filter, size_t reader)
{
    struct span_tally tally = filter->readers[reader].tally;
    filter->readers[reader].tally = (struct span_tally){0};
    return tally;
}
