/* pairing.h: the spans that have started and not yet stopped. A zeroed set, given an observer, is ready. */
#pragma once
#include "analysis/field_text.h"
#include "analysis/item_set.h"
#include "analysis/observer.h"
#include "builtin/builtin.h"

struct open_span;

struct pairing {
    const struct observer *observer;
    struct id_map by_key;
    struct open_span *oldest, *newest;
    size_t count;
    uint64_t evictions;
    struct text_scratch scratch;
};

/* A built-in span's start or stop. */
uint64_t pairing_span_id(const struct span_kind *kind, const struct derived *derived);
void pairing_derive(struct pairing *spans, const struct span_kind *kind, const struct derived *derived,
                    uint64_t request);
/* A provider's own Start and Stop events, paired by activity id, else by a field named like an id, else by thread.
 * They pair within `kind`, and the span is of the kind `shown`. */
void pairing_start(struct pairing *spans, const struct span_kind *kind, struct span_kind *shown,
                   const struct event *event, uint64_t request);
void pairing_stop(struct pairing *spans, struct span_kind *kind, const struct event *event);
void pairing_retire(struct pairing *spans, uint32_t pid, int64_t time);
/* Tells of those that are left as open, and frees all. */
void pairing_finish(struct pairing *spans, int64_t (*end_of)(const void *context, uint32_t pid), const void *context);
