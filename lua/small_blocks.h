/* small_blocks.h: realloc and free with a bounded cache of small blocks in front. Lua's collector frees events by the
 * thousand and the next ones need the same sizes, which is the C library's slow case. Only sandbox.c includes it. */
#pragma once
#include <stdlib.h>

#define SMALL_BLOCK_STEP 16
#define SMALL_BLOCK_CLASSES 32
#define SMALL_BLOCKS_KEPT ((size_t)2 << 20) /* Bytes. */

static struct {
    void *unused[SMALL_BLOCK_CLASSES]; /* Each block begins with the next one's address. */
    size_t bytes;
} small_blocks;

static inline size_t small_block_class(size_t size)
{
    return (size - 1) / SMALL_BLOCK_STEP;
}

/* `size` is not 0, and `block` may be NULL. */
static inline void *small_blocks_resize(void *block, size_t size)
{
    size_t size_class = small_block_class(size), rounded = (size_class + 1) * SMALL_BLOCK_STEP;
    if (size_class >= SMALL_BLOCK_CLASSES)
        return realloc(block, size);
    if (block || !small_blocks.unused[size_class])
        return realloc(block, rounded);
    block = small_blocks.unused[size_class];
    small_blocks.unused[size_class] = *(void **)block;
    small_blocks.bytes -= rounded;
    return block;
}

/* `size` is what was last asked for. Accepts NULL. */
static inline void small_blocks_free(void *block, size_t size)
{
    size_t size_class = small_block_class(size);
    if (!block || size_class >= SMALL_BLOCK_CLASSES || small_blocks.bytes >= SMALL_BLOCKS_KEPT) {
        free(block);
        return;
    }
    *(void **)block = small_blocks.unused[size_class];
    small_blocks.unused[size_class] = block;
    small_blocks.bytes += (size_class + 1) * SMALL_BLOCK_STEP;
}
