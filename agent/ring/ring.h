/* ring.h: a circular file of checksummed chunks, with a bounded store beside it for what must outlive a wrap.
 * Use a ring from one thread. No call on an open ring waits for the disk: a thread of its own does the writing. */
#pragma once
#include "base/buffer.h"
#include "base/string_list.h"

#define RING_MAX_CHUNK ((size_t)256 * 1024)

struct ring;

struct ring_chunk {
    uint16_t kind;   /* Whose it is (enum feed_kind). */
    uint16_t tag;    /* The feed's own use. */
    uint32_t stream; /* A CPU or a process, within the kind. */
    uint32_t events;
    uint32_t size;
    int64_t first, last; /* Its oldest and newest event, in event time; 0 when it has none. */
    uint64_t sequence;   /* Set by the ring; counts all chunks from 1. */
    bool is_routine;     /* It has only what an idle process gives too, so a few such can wait for their sync. */
};

/* Copies the chunk in, evicting the oldest, and sets its sequence. A dead agent loses at most the last 200 ms of
 * what was appended. When the disk fails or lags the chunk is dropped; the ring's owner counts and reports that, and
 * readers see a gap in the sequence. */
void ring_append(struct ring *ring, struct ring_chunk *chunk, const void *data);
/* Half the queue to the disk is taken. A feed whose source has a buffer of its own may leave a burst there. */
bool ring_is_congested(struct ring *ring);
/* The sequence of the oldest chunk still held; kept data that only older chunks need can be forgotten. */
uint64_t ring_oldest_sequence(const struct ring *ring);

/* Kept data, by a key of up to 64 characters from [a-z0-9.-]. It reaches the disk before any chunk appended later,
 * and each call's bytes are there whole or not at all. False when the store's bound would be passed. */
bool ring_keep_append(struct ring *ring, const char *key, const void *data, size_t size);
bool ring_keep_replace(struct ring *ring, const char *key, const void *data, size_t size);
void ring_forget(struct ring *ring, const char *key); /* Copies that are already pinned still get it. */

/* A pinned and sealed copy of a ring, or a dead agent's ring. Reading blocks; use it from one thread. */
struct ring_view;

/* Visits the chunks' headers oldest first, from *position = 0, until false. Torn chunks are left out. */
bool ring_view_next(struct ring_view *view, uint64_t *position, struct ring_chunk *out);
/* Reads the data of the chunk that ring_view_next gave last. `data` holds RING_MAX_CHUNK bytes. */
bool ring_view_read(struct ring_view *view, void *data, struct error *err);
/* Appends what is kept under the key, less any calls' bytes that are damaged; CAUSE_MISSING when nothing is. */
bool ring_view_kept(struct ring_view *view, const char *key, struct buffer *out, struct error *err);
/* True for a dead agent's ring, and once damaged kept data has been read. A feed then checks that each event is still
 * described, and counts the others as LOSS_DISK. */
bool ring_view_may_lack_kept(const struct ring_view *view);
