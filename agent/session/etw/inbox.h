/* inbox.h: what the tap's consumer thread has received and the loop has yet to take. Any thread may use it.
 *
 * Real-time buffers arrive late and CPU by CPU, so silence proves nothing. A barrier does: flush the tap, write an
 * event that carries the time from before the flush, and flush again. Once that event is here, so is all before it. */
#pragma once
#include "session/etw/descriptions.h"
#include "session/etw/logger.h"
#include <uv.h>

struct inbox;

/* Records are kept in a row: this header, then the bytes that the record points to. */
struct held_record {
    size_t size; /* Of the header and those bytes. */
    int64_t time;
    struct etl_record record;
};

static inline struct held_record *held_record_at(const struct buffer *row, uint64_t offset)
{
    return (struct held_record *)(void *)(row->data + offset);
}

struct inbox_news {
    int64_t proven; /* Every record up to this time has been taken, or counted as lost. */
    uint64_t events_lost;
    bool has_uncounted_loss;
};

/* `wake`, unless it is NULL, is sent when a barrier arrives or much has gathered. May block. */
bool inbox_create(const char *tap_name, uv_async_t *wake, struct inbox **out, struct error *err);
/* `wake` is never sent again. A consumer that has not ended keeps the memory. Accepts NULL. May block. */
void inbox_close(struct inbox *inbox);

/* Appends the records to `held`. The losses are those since the last call. */
struct inbox_news inbox_take(struct inbox *inbox, struct buffer *held);
/* The record, with its pointers aimed at where it lies now. */
const struct etl_record *held_record_open(struct held_record *held);
struct description_cache *inbox_descriptions(struct inbox *inbox);
/* Blocks. It does nothing while the tap is not running. */
void inbox_send_barrier(struct inbox *inbox);

/* A thread in ProcessTrace, which fills the inbox. These calls block. */
struct consumer;
bool consumer_start(struct inbox *inbox, TRACEHANDLE tap, ULONG timeout, struct consumer **out, struct error *err);
bool consumer_has_ended(const struct consumer *consumer);
void consumer_close(struct consumer *consumer); /* Accepts NULL. Stop the session first. */
