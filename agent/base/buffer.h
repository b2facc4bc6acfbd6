/* buffer.h: growable bytes. A zeroed buffer is empty. A failed allocation sets `failed` and turns
 * later appends into no-ops, so a run of appends needs one check at its end. Integers are little-endian. */
#pragma once
#include "base/error.h"
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct buffer {
    uint8_t *data;
    size_t size, capacity;
    bool failed;
};

bool buffer_grow(struct buffer *buf, size_t extra);
void buffer_free(struct buffer *buf);
void buffer_printf(struct buffer *buf, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_vprintf(struct buffer *buf, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
/* Drops the first count bytes. */
void buffer_consume(struct buffer *buf, size_t count);
/* The content, followed by a NUL that `size` does not count; "" after a failure. */
const char *buffer_text(struct buffer *buf);
/* Hands the NUL-ended content to the caller and empties the buffer; NULL after a failure. */
char *buffer_take(struct buffer *buf);

/* Room for `extra` bytes at the end, or NULL. The caller adds what it wrote to `size`. */
static inline uint8_t *buffer_reserve(struct buffer *buf, size_t extra)
{
    if ((buf->failed || buf->capacity - buf->size <= extra) && !buffer_grow(buf, extra))
        return NULL;
    return buf->data + buf->size;
}

static inline void buffer_append(struct buffer *buf, const void *data, size_t size)
{
    uint8_t *room = buffer_reserve(buf, size);
    if (room && size) {
        memcpy(room, data, size);
        buf->size += size;
    }
}

/* Empties the buffer, forgets a failure and keeps the memory. */
static inline void buffer_clear(struct buffer *buf)
{
    buf->size = 0;
    buf->failed = false;
}

static inline void buffer_append_text(struct buffer *buf, const char *text)
{
    buffer_append(buf, text, strlen(text));
}
static inline void buffer_append_u8(struct buffer *buf, uint8_t value)
{
    buffer_append(buf, &value, sizeof value);
}
static inline void buffer_append_u16(struct buffer *buf, uint16_t value)
{
    buffer_append(buf, &value, sizeof value);
}
static inline void buffer_append_u32(struct buffer *buf, uint32_t value)
{
    buffer_append(buf, &value, sizeof value);
}
static inline void buffer_append_u64(struct buffer *buf, uint64_t value)
{
    buffer_append(buf, &value, sizeof value);
}
