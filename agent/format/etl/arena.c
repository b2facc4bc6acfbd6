#include "format/etl/arena.h"
#include "base/array.h"
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define WORDS_IN_A_BLOCK 2048

struct etl_arena_block {
    struct etl_arena_block *older;
    size_t used, capacity;
    uint64_t words[];
};

void *etl_arena_take(struct etl_arena *arena, size_t count, size_t size)
{
    if (size && count > ETL_ARENA_LIMIT / size)
        return NULL;
    size_t words = (count * size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    struct etl_arena_block *block = arena->newest;
    if (!block || block->capacity - block->used < words) {
        size_t capacity = GREATER(words, WORDS_IN_A_BLOCK), bytes = sizeof *block + capacity * sizeof(uint64_t);
        if (arena->size + bytes > ETL_ARENA_LIMIT || !(block = calloc(1, bytes)))
            return NULL;
        block->older = arena->newest;
        block->capacity = capacity;
        arena->newest = block;
        arena->size += bytes;
    }
    block->used += words;
    return block->words + block->used - words;
}

char *etl_arena_copy(struct etl_arena *arena, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = etl_arena_take(arena, size, 1);
    return copy ? memcpy(copy, text, size) : NULL;
}

void etl_arena_free(struct etl_arena *arena)
{
    for (struct etl_arena_block *block = arena->newest, *older; block; block = older) {
        older = block->older;
        free(block);
    }
    *arena = (struct etl_arena){0};
}
