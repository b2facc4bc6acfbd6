/* compression.h: chunks are compressed to spare the disk. A ring still counts each at its full size, so that its
 * size bounds a snapshot too.
 *
 * A compressed chunk has FRAME_COMPRESSED in its kind. Its data is its full size as a u32, and then a Zstandard frame.
 * It is done as the chunk is appended, in half a millisecond at most, so that the queue to a slow disk lasts longer. */
#pragma once
#include "ring/ring.h"
#include <zstd.h>

#define FRAME_COMPRESSED 0x8000U
#define COMPRESSED_PREFIX_SIZE 4

/* A zeroed one, given its `most_rate`, is ready. */
struct compressor {
    uint64_t most_rate; /* Bytes a second. Past it, writing them costs less than compressing them. */
    uint64_t second, bytes_this_second, bytes_last_second;
    ZSTD_CCtx *context;
    struct buffer output;
};

/* Returns what to store, which is `data` itself or lasts until the next call, and makes the chunk describe it. */
const void *compressor_pack(struct compressor *compressor, struct ring_chunk *chunk, const void *data);
void compressor_free(struct compressor *compressor);

/* `*context` starts as NULL. CAUSE_DAMAGED unless it gives exactly `size` bytes. */
bool chunk_decompress(ZSTD_DCtx **context, const uint8_t *stored, size_t stored_size, void *out, size_t size,
                      struct error *err);
