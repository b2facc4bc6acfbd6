#include "builtin/deriver.h"

#include "base/text.h"
#include "base/timestamp.h"
#include "base/unicode.h"
#include "base/units.h"
#include "builtin/activity.h"
#include "event/own.h"

#include <stdlib.h>

struct alias {
    struct open_span span;
    uint64_t key;
};

bool deriver_create(const struct source_spec *spec, struct deriver **out, struct error *err)
{
    struct source_info info;
    if (!source_describe(spec, &info, err))
        return false;
    if (!info.is_derived)
        return error_set(err, CAUSE_USAGE, "%s is not a derived source", spec->name);
    struct deriver *deriver = calloc(1, sizeof *deriver);
    if (!deriver || !(deriver->name = text_copy(spec->name))) {
        free(deriver);
        return error_no_memory(err);
    }
    deriver->builtin = builtin_find(spec);
    deriver->every = spec->every;
    deriver->open.entry_size = deriver->builtin->entry_size;
    deriver->aliases.entry_size = sizeof(struct alias);
    deriver->known.entry_size = deriver->builtin->known_size;
    *out = deriver;
    return true;
}

void deriver_feed(struct deriver *deriver, const struct event *event, derived_sink *sink, void *context)
{
    uint64_t serial = event->schema->serial;
    size_t slot = serial % INPUT_CACHE_SIZE;
    if (!deriver->inputs[slot].input || deriver->inputs[slot].serial != serial) {
        deriver->inputs[slot].serial = serial;
        deriver->inputs[slot].input = builtin_input(deriver->builtin, deriver->name, event->schema);
    }
    deriver->sink = sink;
    deriver->context = context;
    if (deriver->inputs[slot].input)
        deriver->inputs[slot].input->handle(deriver, event);
}

uint64_t deriver_evictions(const struct deriver *deriver)
{
    return deriver->open.evictions;
}

void deriver_save(const struct deriver *deriver, struct buffer *out)
{
    open_spans_save(&deriver->open, out);
    open_spans_save(&deriver->aliases, out);
    open_spans_save(&deriver->known, out);
}

bool deriver_restore(struct deriver *deriver, struct cursor saved)
{
    return open_spans_restore(&deriver->open, &saved) && open_spans_restore(&deriver->aliases, &saved) &&
           open_spans_restore(&deriver->known, &saved);
}

void deriver_free(struct deriver *deriver)
{
    if (!deriver)
        return;
    open_spans_free(&deriver->open);
    open_spans_free(&deriver->aliases);
    open_spans_free(&deriver->known);
    builder_free(&deriver->builder);
    buffer_free(&deriver->scratch);
    free(deriver->name);
    free(deriver);
}

struct event_builder *derive_begin(struct deriver *deriver)
{
    const struct builtin *builtin = deriver->builtin;
    builder_begin(&deriver->builder, OWN_PROVIDER, text_ends_with(builtin->name, "/") ? deriver->name : builtin->name);
    return &deriver->builder;
}

static void deliver(struct deriver *deriver, enum derived_phase phase, const struct event *cause,
                    const struct open_span *span)
{
    struct event *event = builder_finish(&deriver->builder, cause->time, NULL);
    if (!event) {
        deriver->open.evictions++;
        return;
    }
    event->session = cause->session;
    event->cpu = cause->cpu;
    event->activity = span && !guid_is_zero(&span->activity) ? &span->activity : cause->activity;
    event->frames = cause->frames;
    event->frame_count = cause->frame_count;
    event->pid = span ? span->pid : cause->pid;
    event->tid = span ? span->tid : cause->tid;
    event->process = !span ? cause->process : span->process[0] ? span->process : NULL;
    struct derived derived = {phase, span ? span->key : 0, span ? span->started : cause->time, event,
                              span && span->has_started};
    deriver->sink(deriver->context, &derived);
}

void derive_event(struct deriver *deriver, const struct event *cause)
{
    deliver(deriver, DERIVED_EVENT, cause, NULL);
}

void derive_start(struct deriver *deriver, const struct event *cause, struct open_span *span)
{
    deliver(deriver, DERIVED_START, cause, span);
    span->has_started = true;
}

void derive_stop(struct deriver *deriver, const struct event *cause, struct open_span *span)
{
    deliver(deriver, DERIVED_STOP, cause, span);
    open_spans_end(&deriver->open, span);
}

void derive_alias(struct deriver *deriver, uint64_t alias, const struct open_span *span, const struct event *event)
{
    struct alias *entry = open_spans_begin(&deriver->aliases, alias, event);
    if (entry)
        entry->key = span->key;
}

void *derive_follow_alias(const struct deriver *deriver, uint64_t alias, const struct open_spans *spans)
{
    const struct alias *entry = open_spans_find(&deriver->aliases, alias);
    return entry ? open_spans_find(spans, entry->key) : NULL;
}

uint64_t derive_take_alias(struct deriver *deriver, uint64_t alias)
{
    struct alias *entry = open_spans_find(&deriver->aliases, alias);
    uint64_t key = entry ? entry->key : 0;
    if (entry)
        open_spans_end(&deriver->aliases, &entry->span);
    return key;
}

void *derive_find_activity(const struct deriver *deriver, const struct event *event)
{
    if (!event->activity)
        return NULL;
    struct guid activity = *event->activity;
    void *span;
    do
        span = open_spans_find(&deriver->open, activity_key(event->pid, &activity));
    while (!span && activity_parent(&activity, &activity));
    return span;
}

void *derive_missed_start(struct deriver *deriver, uint64_t key, const struct event *stop, double nanoseconds)
{
    if (!(nanoseconds >= 0 && nanoseconds < (double)(3650 * DAY)))
        return NULL;
    struct open_span *span = open_spans_begin(&deriver->open, key, stop);
    if (span)
        span->started = time_add(stop->time, -(int64_t)nanoseconds);
    return span;
}

void derive_copy(struct deriver *deriver, const char *name, const struct event *event, const char *raw_name)
{
    struct value value;
    if (event_field(event, raw_name, &deriver->scratch, &value))
        builder_value(&deriver->builder, name, &value);
}

void value_put_text(const struct value *value, char *out, size_t capacity)
{
    size_t size = 0;
    if (value->kind == VALUE_TEXT && value->text.size) {
        size = value->text.size < capacity ? value->text.size : utf8_valid_prefix(value->text.data, capacity - 1);
        memcpy(out, value->text.data, size);
    }
    out[size] = '\0';
}

void derive_read_text(struct deriver *deriver, const struct event *event, const char *name, char *out, size_t capacity)
{
    struct value value;
    out[0] = '\0';
    if (event_field(event, name, &deriver->scratch, &value))
        value_put_text(&value, out, capacity);
}

double derive_read_number(struct deriver *deriver, const struct event *event, const char *name, double fallback)
{
    struct value value;
    double number;
    return event_field(event, name, &deriver->scratch, &value) && value_as_number(&value, &number) ? number : fallback;
}
