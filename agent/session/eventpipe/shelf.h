/* shelf.h: the kept store as .NET processes share it. What an ended process left there goes when its last chunk has
 * left the ring, or sooner if a live one needs the room. A zeroed shelf with `ring` set is ready. */
#pragma once
#include "ring/ring.h"
#include "session/eventpipe/stored.h"

#define SHELF_MAX_ENDED 1024

struct shelf {
    struct ring *ring;
    uint32_t stream_count;
    size_t ended_count;
    struct {
        uint32_t stream;
        bool has_rundown;
        uint64_t last_sequence;
    } ended[SHELF_MAX_ENDED]; /* Oldest first. */
};

/* Adds to a description, or replaces a rundown. False when there is no room, or `data` has failed. */
bool shelf_keep(struct shelf *shelf, uint32_t stream, enum stored_key key, const struct buffer *data);
void shelf_retire(struct shelf *shelf, uint32_t stream, uint64_t last_sequence, bool has_rundown);
void shelf_forget_evicted(struct shelf *shelf);
