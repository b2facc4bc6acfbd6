/* cursor.h: bounds-checked reading of little-endian bytes. Reading past the end sets `failed` and
 * yields zeros from then on, so a run of reads needs one check at its end. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

static inline uint16_t load_u16(const void *at)
{
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return value;
}
static inline uint32_t load_u32(const void *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}
static inline uint64_t load_u64(const void *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}
static inline void store_u16(void *at, uint16_t value)
{
    memcpy(at, &value, sizeof value);
}
static inline void store_u32(void *at, uint32_t value)
{
    memcpy(at, &value, sizeof value);
}
static inline void store_u64(void *at, uint64_t value)
{
    memcpy(at, &value, sizeof value);
}

static inline struct cursor cursor_over(const void *data, size_t size)
{
    const uint8_t *start = data ? data : (const uint8_t *)"";
    return (struct cursor){start, start + size, false};
}

static inline size_t cursor_left(const struct cursor *cur)
{
    return (size_t)(cur->end - cur->at);
}

/* The next `size` bytes, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *cur, size_t size)
{
    if (cur->failed || size > cursor_left(cur)) {
        cur->failed = true;
        cur->at = cur->end;
        return NULL;
    }
    cur->at += size;
    return cur->at - size;
}

static inline uint8_t cursor_u8(struct cursor *cur)
{
    const uint8_t *at = cursor_take(cur, 1);
    return at ? *at : 0;
}
static inline uint16_t cursor_u16(struct cursor *cur)
{
    const uint8_t *at = cursor_take(cur, 2);
    return at ? load_u16(at) : 0;
}
static inline uint32_t cursor_u32(struct cursor *cur)
{
    const uint8_t *at = cursor_take(cur, 4);
    return at ? load_u32(at) : 0;
}
static inline uint64_t cursor_u64(struct cursor *cur)
{
    const uint8_t *at = cursor_take(cur, 8);
    return at ? load_u64(at) : 0;
}

/* A NUL-ended 8-bit string, in place; "" on failure. */
static inline const char *cursor_text(struct cursor *cur)
{
    const uint8_t *nul = memchr(cur->at, 0, cursor_left(cur));
    const uint8_t *text = cursor_take(cur, nul ? (size_t)(nul - cur->at) + 1 : SIZE_MAX);
    return text ? (const char *)text : "";
}
