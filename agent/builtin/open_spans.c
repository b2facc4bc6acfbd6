#include "builtin/open_spans.h"

#include "base/text.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define LINKS_SIZE offsetof(struct open_span, key)

uint64_t span_key(uint64_t scope, const void *identity, size_t size)
{
    return XXH3_64bits_withSeed(identity, size, scope);
}

uint64_t process_key(const struct event *event)
{
    return span_key(event->pid, "", 0);
}

uint64_t thread_key(const struct event *event)
{
    return span_key(event->pid, &event->tid, sizeof event->tid);
}

void *open_spans_find(const struct open_spans *spans, uint64_t key)
{
    return id_map_get(&spans->by_key, key);
}

void open_spans_end(struct open_spans *spans, struct open_span *span)
{
    id_map_remove(&spans->by_key, span->key);
    *(span->older ? &span->older->newer : &spans->oldest) = span->newer;
    *(span->newer ? &span->newer->older : &spans->newest) = span->older;
    span->older = spans->spare;
    spans->spare = span;
}

static struct open_span *take_entry(struct open_spans *spans)
{
    if (spans->by_key.count >= OPEN_SPANS_MOST) {
        open_spans_end(spans, spans->oldest);
        spans->evictions++;
    }
    struct open_span *span = spans->spare;
    if (!span)
        return calloc(1, spans->entry_size);
    spans->spare = span->older;
    return memset(span, 0, spans->entry_size);
}

void *open_spans_begin(struct open_spans *spans, uint64_t key, const struct event *event)
{
    struct open_span *span = open_spans_find(spans, key);
    bool has_started = span && span->has_started;
    if (span)
        open_spans_end(spans, span);
    span = take_entry(spans);
    if (!span || !id_map_put(&spans->by_key, key, span)) {
        free(span);
        spans->evictions++;
        return NULL;
    }
    span->key = key;
    span->has_started = has_started;
    span->started = event->time;
    span->pid = event->pid;
    span->tid = event->tid;
    if (event->activity)
        span->activity = *event->activity;
    text_put(span->process, sizeof span->process, event->process ? event->process : "");
    span->older = spans->newest;
    *(span->older ? &span->older->newer : &spans->oldest) = span;
    spans->newest = span;
    return span;
}

void open_spans_free(struct open_spans *spans)
{
    id_map_free(&spans->by_key, free);
    while (spans->spare) {
        struct open_span *span = spans->spare;
        spans->spare = span->older;
        free(span);
    }
    spans->oldest = spans->newest = NULL;
}

void open_spans_save(const struct open_spans *spans, struct buffer *out)
{
    uint32_t count = (uint32_t)spans->by_key.count;
    buffer_append(out, &count, sizeof count);
    for (const struct open_span *span = spans->oldest; span; span = span->newer)
        buffer_append(out, (const char *)span + LINKS_SIZE, spans->entry_size - LINKS_SIZE);
}

bool open_spans_restore(struct open_spans *spans, struct cursor *saved)
{
    for (uint32_t left = cursor_u32(saved); left; left--) {
        const uint8_t *entry = spans->entry_size ? cursor_take(saved, spans->entry_size - LINKS_SIZE) : NULL;
        char *span = entry ? open_spans_begin(spans, load_u64(entry), &(struct event){0}) : NULL;
        if (!span)
            return false;
        memcpy(span + LINKS_SIZE, entry, spans->entry_size - LINKS_SIZE);
    }
    return !saved->failed;
}
