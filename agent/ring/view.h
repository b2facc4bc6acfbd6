/* view.h: a stretch of a ring's stream, for reading. Pins and recovery each set one up. */
#pragma once
#include "ring/compression.h"
#include "ring/history.h"
#include "ring/kept.h"
#include "ring/medium.h"
#include "ring/owner.h"
#include "ring/spill.h"

#define VIEW_WINDOW_SIZE (2 * RING_MAX_CHUNK)

struct ring_view {
    struct ring_header header;
    uint64_t start, end;
    struct ring_extent extent;
    struct kept *kept;
    const struct kept_set *kept_set;
    struct string_list damaged_kept;

    struct ring_pin *pin; /* NULL for a dead agent's ring, when the view owns `kept` and this group. */
    struct medium medium;
    struct kept_set recovered_set;
    struct spill spills[RING_MAX_PINS];
    size_t spill_count;
    uint64_t medium_start; /* With spills: the oldest position that was not overwritten. */

    bool is_verified;      /* Intact chunks fill it, so a walk need read only their headers. */
    struct frame current;  /* As it is stored. */
    uint32_t current_size; /* Before compression. */
    ZSTD_DCtx *decompressor;
    struct error failure;
    uint64_t window_start;
    size_t window_size;
    uint8_t window[VIEW_WINDOW_SIZE];
};

/* The intact chunks of a view. */
struct view_survey {
    uint64_t chunks;
    struct frame oldest, newest;
};

struct ring_view *view_create(void); /* NULL when out of memory. */
/* The header at a position, whatever it holds. False when it cannot be read. */
bool view_peek(struct ring_view *view, uint64_t position, struct frame *out);
/* The first position from this one on whose bytes are still somewhere. */
uint64_t view_skip_gap(const struct ring_view *view, uint64_t position);
/* After a peek that found no chunk: the next position that might hold one. It passes quickly over unwritten space. */
uint64_t view_step(struct ring_view *view, uint64_t position);
/* Whether a frame that was peeked there is whole, within the view, and has the right checksum. */
bool view_confirm(struct ring_view *view, uint64_t position, const struct frame *frame);
/* Checks every chunk, and fills in the extent's `last`, `events` and `bytes`. */
struct view_survey view_survey(struct ring_view *view);
/* Fills in the extent's losses: what lay between the two points and was not found. */
void view_count_losses(struct ring_view *view, const struct view_survey *survey, struct ring_point from,
                       struct ring_point to);
/* Gives the view to the caller, or closes it if a read has failed. */
bool view_hand_over(struct ring_view *view, struct ring_view **out, struct error *err);
