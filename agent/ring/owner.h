/* owner.h: what the owner of a ring does with it: open, measure, pin and recover. Feeds see ring.h alone.
 * `stem` is a path without its ending: the chunks are in STEM.ring and the kept data in the folder STEM.kept. */
#pragma once
#include "base/units.h"
#include "ring/ring.h"

#define RING_MIN_SIZE MEGABYTE
#define RING_MAX_PINS 6
#define RING_QUEUE_LIMIT (16 * MEGABYTE) /* Waiting for the disk; as much again may be in the writer's hands. */
#define RING_KEPT_LIMIT (128 * MEGABYTE)
#define RING_LEAST_PATIENCE (2 * SECOND) /* A healthy disk on a busy machine can take this long. */

struct ring_options {
    const char *stem; /* Outlives the ring. */
    uint64_t size;
    bool in_memory;           /* No file is made. */
    uint64_t most_compressed; /* Bytes a second; what comes faster is stored as it is. */
    int64_t sync_period;
    int64_t patience; /* For a disk that does not answer. */
    int64_t started;  /* Event time now. */
    /* Called from any thread, until ring_stop, when a chunk is dropped or the disk fails. May be NULL. */
    void (*troubled)(void *context);
    void *context;
};

/* What a ring or a view holds. */
struct ring_extent {
    bool wrapped;
    bool has_gap;                      /* The ring went on wrapping after a pin was full. That is counted as lost. */
    int64_t complete_from;             /* No event at or after this time was evicted. */
    int64_t last;                      /* The newest event, or 0. */
    uint64_t events, bytes;            /* The bytes are before compression. */
    uint64_t lost_chunks, lost_events; /* Dropped or torn. For a ring: since it was opened. */
};

struct ring_health {
    struct ring_extent extent;
    uint64_t kept_bytes;
    uint64_t lagged_chunks; /* Those of the lost that found the queue full. */
    struct error failure;   /* CAUSE_NONE unless the disk is failing now. */
};

/* Replaces what an earlier ring left, unless that is in a newer format (CAUSE_TOO_NEW). Blocks. */
bool ring_open(const struct ring_options *options, struct ring **out, struct error *err);
/* Ends the writing and the calls of `troubled`, without waiting. With `leaves_files` the ring stays as after a crash.
 */
void ring_stop(struct ring *ring, bool leaves_files);
/* Removes the ring's files too. It blocks; any thread may call it. A ring that is still pinned is left to the
 * thread that is stuck reading it. Accepts NULL. */
void ring_close(struct ring *ring);
bool ring_add_paths(const struct ring *ring, struct string_list *paths); /* False when out of memory. */
void ring_measure(struct ring *ring, struct ring_health *out);

/* A pin covers all that the ring holds, and what follows until it is sealed, up to one more ring's worth. Nothing is
 * copied unless the writer is about to overwrite it: it then goes to the file `spill_path` first. */
struct ring_pin;
bool ring_pin(struct ring *ring, const char *spill_path, struct ring_pin **out, struct error *err);
void ring_pin_seal(struct ring_pin *pin);
/* Whether more followed than the pin had room for. */
bool ring_pin_overflowed(const struct ring_pin *pin);
/* For a sealed pin. It blocks, and any thread may call it. Close the view before the release.
 * When the writer is stuck the view takes the newest chunks from memory; CAUSE_TIMEOUT if the rest cannot be read. */
bool ring_pin_view(struct ring_pin *pin, struct ring_view **out, struct error *err);
void ring_pin_release(struct ring_pin *pin); /* The writer removes the spill file soon. Accepts NULL. */
/* After ring_pin_view: whether the writer was stuck, and how many events are pinned. */
bool ring_pin_found_stall(const struct ring_pin *pin);
uint64_t ring_pin_events(const struct ring_pin *pin);

/* Whether a ring that was never closed is there. Fails with CAUSE_TOO_NEW for one in a newer format. */
bool ring_was_left(const char *stem, bool *out, struct error *err);
/* Removes its files, unless they are in a newer format. */
bool ring_discard(const char *stem, struct error *err);
/* Moves it to another stem, replacing what is there. With less `room` than RING_WHOLE, only as much of its newest
 * history is taken as fits in that many bytes; CAUSE_NO_SPACE when that would be next to nothing. */
#define RING_WHOLE UINT64_MAX
bool ring_set_aside(const char *stem, const char *new_stem, uint64_t room, struct error *err);
/* A view of such a ring, which stays as it is. It reaches back into the spill files of its pins, which may be NULL. */
bool ring_recover(const char *stem, const struct string_list *spill_paths, struct ring_view **out, struct error *err);

const struct ring_extent *ring_view_extent(const struct ring_view *view);
uint64_t ring_view_kept_size(const struct ring_view *view);
const struct string_list *ring_view_damaged_kept(const struct ring_view *view); /* File names, as far as read. */
/* False when a read failed, which ring_view_next cannot tell from the end. */
bool ring_view_check(const struct ring_view *view, struct error *err);
void ring_view_close(struct ring_view *view); /* Accepts NULL. */
