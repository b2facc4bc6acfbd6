/* array.h: growth and bounds for plain C arrays. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* For the rare branch of a hot function, whose registers the usual branch should not have to save. */
#if defined(__GNUC__)
#define NOT_INLINED __attribute__((noinline))
#else
#define NOT_INLINED
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
/* These two may evaluate an argument twice. */
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Makes `items` hold at least `wanted` elements; new ones are zeroed. False when out of memory. */
#define ARRAY_RESERVE(items, capacity, wanted) array_reserve(&(items), &(capacity), (wanted), sizeof *(items))
bool array_reserve(void *items_address, size_t *capacity, size_t wanted, size_t item_size);
