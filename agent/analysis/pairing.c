#include "analysis/pairing.h"
#include "base/array.h"
#include "base/text.h"
#include <stdlib.h>

#define MAX_OPEN_SPANS 50000
#define MAX_NESTING 16
#define FIRST_SERVER_ERROR 500
/* More starts than this with no stop at all are events that merely have such a name. */
#define MAX_UNPAIRED_STARTS 8

enum { BY_ACTIVITY, BY_ID, BY_THREAD, KEY_COUNT };

struct open_span {
    struct span span;
    struct span_kind *shown;  /* The span's kind, where a stop may mark that as paired; else NULL. */
    uint64_t keys[KEY_COUNT]; /* 0 for none. */
    struct open_span *older, *newer;
};

static void discard(struct pairing *spans, struct open_span *open)
{
    for (size_t i = 0; i < KEY_COUNT; i++)
        if (open->keys[i] && id_map_get(&spans->by_key, open->keys[i]) == open)
            id_map_remove(&spans->by_key, open->keys[i]);
    *(open->older ? &open->older->newer : &spans->oldest) = open->newer;
    *(open->newer ? &open->newer->older : &spans->newest) = open->older;
    spans->count--;
    free(open);
}

static void tell(const struct pairing *spans, struct span *span, int64_t end, enum span_ending ending)
{
    span->end = GREATER(end, span->start);
    span->ending = ending;
    if (spans->observer->span)
        spans->observer->span(spans->observer->context, span);
}

static void keep(struct pairing *spans, const struct span *span, struct span_kind *shown,
                 const uint64_t keys[KEY_COUNT])
{
    if (spans->count == MAX_OPEN_SPANS) {
        discard(spans, spans->oldest);
        spans->evictions++;
    }
    struct open_span *open = malloc(sizeof *open);
    if (!open) {
        spans->evictions++;
        return;
    }
    *open = (struct open_span){.span = *span, .shown = shown, .older = spans->newest};
    *(spans->newest ? &spans->newest->newer : &spans->oldest) = open;
    spans->newest = open;
    spans->count++;
    for (size_t i = 0; i < KEY_COUNT; i++)
        if (keys[i] && id_map_put(&spans->by_key, keys[i], open))
            open->keys[i] = keys[i];
}

static void label_request(struct pairing *spans, const struct event *event, struct span *span)
{
    static const char *const parts[] = {"method", "host", "path"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const char *text = field_text(event, parts[i], &spans->scratch);
        text_extend(span->label, LABEL_CAPACITY, text);
        text_extend(span->label, LABEL_CAPACITY, *text && i == 0 ? " " : "");
    }
    span->name_size = (uint8_t)strlen(span->label);
    int64_t status = 0, is_stream = 0;
    if (event_integer(event, "status", &status)) {
        text_extend(span->label, LABEL_CAPACITY, " \xE2\x86\x92 ");
        text_extend(span->label, LABEL_CAPACITY, field_text(event, "status", &spans->scratch));
    }
    span->has_failed = status >= FIRST_SERVER_ERROR || status < 0;
    span->is_stream = event_integer(event, "stream", &is_stream) && is_stream;
}

static struct span span_of(struct pairing *spans, const struct span_kind *kind, const struct event *event)
{
    struct span span = {.kind = kind, .start = event->time, .pid = event->pid, .tid = event->tid};
    if (text_starts_with(kind->name, "http.")) {
        label_request(spans, event, &span);
    } else if (strcmp(kind->name, "db.query") == 0) {
        text_extend(span.label, sizeof span.label, field_text(event, "text", &spans->scratch));
        span.name_size = (uint8_t)strlen(span.label);
        span.has_failed = *field_text(event, "error", &spans->scratch);
    } else {
        text_extend(span.label, sizeof span.label, fields_text(event, &spans->scratch));
    }
    return span;
}

uint64_t pairing_span_id(const struct span_kind *kind, const struct derived *derived)
{
    return key_with_number(key_with_number(kind->index, derived->key), (uint64_t)derived->started);
}

void pairing_derive(struct pairing *spans, const struct span_kind *kind, const struct derived *derived,
                    uint64_t request)
{
    uint64_t keys[KEY_COUNT] = {key_with_number(kind->index, derived->key)};
    struct span span = span_of(spans, kind, derived->event);
    span.start = derived->started;
    span.id = pairing_span_id(kind, derived);
    struct open_span *open = id_map_get(&spans->by_key, keys[0]);
    /* Its request may have ended since it began. */
    span.request = open && open->span.id == span.id ? open->span.request : request;
    if (open)
        discard(spans, open);
    if (derived->phase == DERIVED_START)
        keep(spans, &span, NULL, keys);
    else
        tell(spans, &span, derived->event->time, SPAN_STOPPED);
}

static bool is_id_name(const char *name)
{
    return name && (text_same(name, "id") || text_ends_with(name, "Id") || text_ends_with(name, "ID") ||
                    text_ends_with(name, "_id"));
}

static uint64_t key_of_id(struct pairing *spans, uint64_t base, const struct event *event)
{
    for (uint32_t i = 0; i < event->schema->field_count; i++) {
        const char *name = event->schema->fields[i].name;
        if (is_id_name(name))
            return key_with_text(key_with_text(base, name), field_text(event, name, &spans->scratch));
    }
    return 0;
}

/* The thread's key is that of its innermost open span of this kind, or of the place above that. */
static void make_keys(struct pairing *spans, const struct span_kind *kind, const struct event *event, bool is_start,
                      uint64_t keys[KEY_COUNT])
{
    uint64_t base = key_with_number(MAX_SPAN_KINDS + kind->index, event->pid);
    keys[BY_ACTIVITY] = event->activity ? key_with_bytes(base, event->activity, sizeof *event->activity) : 0;
    keys[BY_ID] = key_of_id(spans, base, event);
    uint64_t thread = key_with_number(base, event->tid), depth = 0;
    while (depth < MAX_NESTING && id_map_get(&spans->by_key, thread + depth))
        depth++;
    keys[BY_THREAD] = is_start ? thread + LESSER(depth, MAX_NESTING - 1) : thread + depth - 1;
}

void pairing_start(struct pairing *spans, const struct span_kind *kind, struct span_kind *shown,
                   const struct event *event, uint64_t request)
{
    uint64_t keys[KEY_COUNT];
    make_keys(spans, kind, event, true, keys);
    /* An activity or id that is open already does not tell this kind's spans apart. */
    for (size_t i = 0; i < BY_THREAD; i++)
        if (keys[i] && id_map_get(&spans->by_key, keys[i]))
            keys[i] = 0;
    struct span span = span_of(spans, shown, event);
    span.id = key_with_number(keys[BY_THREAD], (uint64_t)span.start);
    span.request = request;
    if (shown != kind) { /* Its text begins with the name that the kind now has. */
        const char *text = fields_text(event, &spans->scratch), *arguments = strchr(text, ' ');
        span.label[0] = '\0';
        text_extend(span.label, sizeof span.label, arguments ? arguments + 1 : "");
    }
    keep(spans, &span, shown, keys);
}

static struct open_span *find_start(const struct pairing *spans, const uint64_t keys[KEY_COUNT])
{
    struct open_span *on_thread = id_map_get(&spans->by_key, keys[BY_THREAD]);
    for (size_t i = 0; i < BY_THREAD; i++) {
        struct open_span *open = keys[i] ? id_map_get(&spans->by_key, keys[i]) : NULL;
        if (open)
            return on_thread && !on_thread->keys[BY_ACTIVITY] && !on_thread->keys[BY_ID] ? on_thread : open;
        /* Its start is older than the log; the thread's span is another one. */
        if (keys[i] && on_thread && on_thread->keys[i])
            return NULL;
    }
    return on_thread;
}

void pairing_stop(struct pairing *spans, struct span_kind *kind, const struct event *event)
{
    uint64_t keys[KEY_COUNT];
    make_keys(spans, kind, event, false, keys);
    kind->is_paired = true;
    struct open_span *open = find_start(spans, keys);
    if (!open)
        return;
    /* Where only the thread joins them, this start may be of a kind that never stops. */
    if (open->shown && open->keys[BY_ACTIVITY] == keys[BY_ACTIVITY])
        open->shown->is_paired = true;
    const char *outcome = fields_text(event, &spans->scratch);
    if (!strstr(open->span.label, outcome)) {
        text_extend(open->span.label, LABEL_CAPACITY, *open->span.label ? " \xE2\x86\x92 " : "");
        text_extend(open->span.label, LABEL_CAPACITY, outcome);
    }
    tell(spans, &open->span, event->time, SPAN_STOPPED);
    discard(spans, open);
}

void pairing_retire(struct pairing *spans, uint32_t pid, int64_t time)
{
    for (struct open_span *open = spans->oldest, *next; open; open = next) {
        next = open->newer;
        /* A disk request outlives the process that made it. */
        if (open->span.pid != pid || strcmp(open->span.kind->name, "disk.io") == 0)
            continue;
        if (open->span.kind->is_paired)
            tell(spans, &open->span, time, SPAN_PROCESS_EXITED);
        discard(spans, open);
    }
}

void pairing_finish(struct pairing *spans, int64_t (*end_of)(const void *context, uint32_t pid), const void *context)
{
    size_t left[MAX_SPAN_KINDS] = {0};
    for (const struct open_span *open = spans->oldest; open; open = open->newer)
        left[open->span.kind->index]++;
    while (spans->oldest) {
        struct span *span = &spans->oldest->span;
        if (span->kind->is_paired || left[span->kind->index] <= MAX_UNPAIRED_STARTS)
            tell(spans, span, end_of(context, span->pid), SPAN_OPEN);
        discard(spans, spans->oldest);
    }
    id_map_free(&spans->by_key, NULL);
    text_scratch_free(&spans->scratch);
}
