/* arena.h: memory for a description while it is being built, freed all at once. A zeroed arena is empty. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#define ETL_ARENA_LIMIT (128u << 20)

struct etl_arena {
    struct etl_arena_block *newest;
    size_t size;
};

/* Zeroed. NULL when out of memory or past the limit. */
void *etl_arena_take(struct etl_arena *arena, size_t count, size_t size);
char *etl_arena_copy(struct etl_arena *arena, const char *text);
void etl_arena_free(struct etl_arena *arena);
