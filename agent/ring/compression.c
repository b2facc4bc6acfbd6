#include "ring/compression.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/units.h"
#include <uv.h>

#define LEVEL 1
#define HURRIED_LEVEL (-4)
#define HURRIED_RATE (4 * MEGABYTE)
#define SMALLEST_WORTH_IT 256
/* The cost goes by events and the gain by bytes, so a flood of small events is given up on sooner. */
#define SMALL_EVENT 32

/* In bytes a second, with this chunk. */
static uint64_t measure_rate(struct compressor *compressor, const struct ring_chunk *chunk)
{
    uint64_t second = uv_hrtime() / SECOND;
    if (second != compressor->second) {
        compressor->bytes_last_second = second == compressor->second + 1 ? compressor->bytes_this_second : 0;
        compressor->bytes_this_second = 0;
        compressor->second = second;
    }
    compressor->bytes_this_second += chunk->size;
    return GREATER(compressor->bytes_this_second, compressor->bytes_last_second);
}

const void *compressor_pack(struct compressor *compressor, struct ring_chunk *chunk, const void *data)
{
    if (chunk->size < SMALLEST_WORTH_IT || chunk->size > RING_MAX_CHUNK)
        return data;
    uint64_t rate = measure_rate(compressor, chunk);
    bool is_hurried = rate > HURRIED_RATE;
    if (rate > compressor->most_rate || (is_hurried && chunk->size / SMALL_EVENT < chunk->events))
        return data;
    if (!compressor->context)
        compressor->context = ZSTD_createCCtx();
    buffer_clear(&compressor->output);
    uint8_t *room = compressor->context ? buffer_reserve(&compressor->output, chunk->size) : NULL;
    if (!room)
        return data;
    size_t size =
        ZSTD_compressCCtx(compressor->context, room + COMPRESSED_PREFIX_SIZE, chunk->size - COMPRESSED_PREFIX_SIZE,
                          data, chunk->size, is_hurried ? HURRIED_LEVEL : LEVEL);
    if (ZSTD_isError(size)) /* It would have grown. */
        return data;
    store_u32(room, chunk->size);
    chunk->size = (uint32_t)(COMPRESSED_PREFIX_SIZE + size);
    chunk->kind |= FRAME_COMPRESSED;
    return room;
}

void compressor_free(struct compressor *compressor)
{
    ZSTD_freeCCtx(compressor->context);
    buffer_free(&compressor->output);
}

bool chunk_decompress(ZSTD_DCtx **context, const uint8_t *stored, size_t stored_size, void *out, size_t size,
                      struct error *err)
{
    if (!*context && !(*context = ZSTD_createDCtx()))
        return error_no_memory(err);
    return ZSTD_decompressDCtx(*context, out, size, stored + COMPRESSED_PREFIX_SIZE,
                               stored_size - COMPRESSED_PREFIX_SIZE) == size ||
           error_set(err, CAUSE_DAMAGED, "a chunk of the ring cannot be decompressed");
}
