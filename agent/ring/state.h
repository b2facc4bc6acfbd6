/* state.h: an open ring, shared by its owner's thread, its writer and syncer, and the readers of its pins. */
#pragma once
#include "ring/compression.h"
#include "ring/history.h"
#include "ring/kept.h"
#include "ring/medium.h"
#include "ring/owner.h"
#include "ring/spill.h"

/* The writer wakes early for this much: waking costs more than writing, and it is still in the processor's cache. */
#define RING_BATCH_SIZE ((size_t)1024 * 1024)

#define RING_NEWSWORTHY ((size_t)32 * 1024)

enum ring_activity { RING_WRITING, RING_KEEPING, RING_SYNCING, RING_ACTIVITY_COUNT };

struct ring {
    /* Fixed once it is open. */
    struct ring_options options;
    char *path, *kept_path;
    struct medium medium;
    struct kept *kept;
    uv_thread_t writer, syncer;
    bool has_lock, has_writer, has_syncer, owns_files;

    /* The owner's thread alone uses these. */
    struct history history;
    struct compressor compressor;

    /* Guards all below, and is never held during a file call. */
    uv_mutex_t lock;
    uv_cond_t work_came, sync_wanted, writer_progressed;
    struct buffer queue;    /* Frames that go on from the writer's batch. */
    uint64_t written;       /* The position up to which the writer is done. */
    const uint8_t *in_hand; /* The frames of its batch from there on. */
    size_t in_hand_size;
    uint64_t busy_since;               /* By uv_hrtime, when it began its current file call; 0 between batches. */
    size_t queued_news, unsynced_news; /* Bytes of routine chunks; anything else counts as RING_NEWSWORTHY. */
    bool has_work, is_urgent, needs_sync, is_closing;
    struct ring_pin *pins[RING_MAX_PINS];
    struct ring_pin *released; /* For the writer to free, since that touches the disk. */
    uint64_t lost_chunks, lost_events, lagged_chunks;
    struct error failures[RING_ACTIVITY_COUNT]; /* How each went the last time. */
};

struct ring_pin {
    struct ring *ring;
    size_t slot;
    char *spill_path;
    struct spill spill; /* Holds the positions up to `spilled`. */
    struct kept_set kept;
    uint64_t unwritten_from; /* 0 unless the writer was found stuck there. */
    struct buffer unwritten;

    /* Guarded by the ring's lock. */
    struct ring_point end; /* Follows the head until the pin is sealed or overflows. */
    uint64_t limit, spilled;
    bool is_sealed, overflowed, has_file;
    bool is_outrun; /* A recovery would take its start for evicted. */
    struct ring_pin *next_released;
    struct error failure;
};

/* These are called with the lock held. */
void ring_wake_writer(struct ring *ring, bool is_urgent);
int64_t ring_patience_left(const struct ring *ring); /* For the writer's current file call. */
void pins_follow_head(struct ring *ring);
void pin_take_unwritten(struct ring_pin *pin);

bool ring_start_threads(struct ring *ring, struct error *err);
void ring_ask_threads_to_stop(struct ring *ring);
void ring_join_threads(struct ring *ring);

/* For the writer: saves all that is pinned and would be overwritten once the stream has reached `head`. */
void pins_spill_before(struct ring *ring, uint64_t head);
void pins_free_released(struct ring *ring);
void pins_sync(struct ring *ring);
bool pin_read(struct ring_pin *pin, uint64_t position, void *data, size_t size, struct error *err);
bool pin_read_stalled(struct ring_pin *pin, uint64_t position, void *data, size_t size, struct error *err);
