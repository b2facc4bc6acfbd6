/* metadata_store.h: the kept store as .NET processes share it. What an ended process left there goes when its last
 * chunk has left the ring, or sooner if a live one needs the room. Zeroed, with `ring` set, it is ready. */
#pragma once
#include "ring/ring.h"
#include "session/eventpipe/stored.h"

#define METADATA_STORE_MAX_ENDED 1024

struct metadata_store {
    struct ring *ring;
    uint32_t stream_count;
    size_t ended_count;
    struct {
        uint32_t stream;
        bool has_rundown;
        uint64_t last_sequence;
    } ended[METADATA_STORE_MAX_ENDED]; /* Oldest first. */
};

/* False when there is no room, or `data` has failed. */
bool metadata_store_append(struct metadata_store *store, uint32_t stream, enum stored_key key,
                           const struct buffer *data);
bool metadata_store_replace(struct metadata_store *store, uint32_t stream, enum stored_key key,
                            const struct buffer *data);
void metadata_store_retire(struct metadata_store *store, uint32_t stream, uint64_t last_sequence, bool has_rundown);
void metadata_store_forget_evicted(struct metadata_store *store);
