/* spill.h: a file that takes the pinned bytes which a ring is about to overwrite. Its header says where in the stream
 * they lie, so that a recovery can put them before the ring. Calls block.
 *   "FLRCPIN1"; u64 position and sequence of its first chunk, and the events before that; i64 complete_from;
 *   u64 wrapped; the checksum of those 48 bytes, seeded with the ring's salt; the stream from that position on. */
#pragma once
#include "os/file.h"
#include "ring/history.h"

/* Where a pin begins. */
struct spill_origin {
    struct ring_point start;
    bool wrapped;
    int64_t complete_from;
};

/* A zeroed one is closed. */
struct spill {
    struct file file;
    struct spill_origin origin;
    uint64_t end; /* After spill_open: the position up to which it holds the stream. */
};

/* `origin` is set before this call. */
bool spill_create(struct spill *spill, const char *path, uint64_t salt, struct error *err);
/* False for a file that is damaged, or of another ring. */
bool spill_open(struct spill *spill, const char *path, uint64_t salt);
bool spill_write(struct spill *spill, uint64_t position, const void *data, size_t size, struct error *err);
/* `data` stands for the stream from `position`. What the spill holds of that, up to `end`, is put over it. */
bool spill_overlay(struct spill *spill, uint64_t end, uint64_t position, void *data, size_t size, struct error *err);
