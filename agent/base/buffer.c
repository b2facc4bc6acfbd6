#include "base/buffer.h"
#include <stdio.h>
#include <stdlib.h>

bool buffer_grow(struct buffer *buf, size_t extra)
{
    if (buf->failed || extra > SIZE_MAX / 4 - buf->size) {
        buf->failed = true;
        return false;
    }
    /* One byte is always spare, for buffer_text's NUL. */
    size_t capacity = buf->capacity ? buf->capacity : 64;
    while (capacity <= buf->size + extra)
        capacity *= 2;
    uint8_t *data = realloc(buf->data, capacity);
    if (!data) {
        buf->failed = true;
        return false;
    }
    buf->data = data;
    buf->capacity = capacity;
    return true;
}

void buffer_free(struct buffer *buf)
{
    free(buf->data);
    *buf = (struct buffer){0};
}

void buffer_vprintf(struct buffer *buf, const char *format, va_list arguments)
{
    size_t wanted = 32;
    for (;;) {
        char *room = (char *)buffer_reserve(buf, wanted);
        if (!room)
            return;
        size_t available = buf->capacity - buf->size;
        va_list copy;
        va_copy(copy, arguments);
        int length = vsnprintf(room, available, format, copy);
        va_end(copy);
        if (length < 0) {
            buf->failed = true;
            return;
        }
        wanted = (size_t)length;
        if (wanted < available) {
            buf->size += wanted;
            return;
        }
    }
}

void buffer_printf(struct buffer *buf, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buf, format, arguments);
    va_end(arguments);
}

void buffer_consume(struct buffer *buf, size_t count)
{
    if (count >= buf->size) {
        buf->size = 0;
    } else if (count) {
        buf->size -= count;
        memmove(buf->data, buf->data + count, buf->size);
    }
}

const char *buffer_text(struct buffer *buf)
{
    uint8_t *end = buffer_reserve(buf, 0);
    if (!end)
        return "";
    *end = 0;
    return (const char *)buf->data;
}

char *buffer_take(struct buffer *buf)
{
    buffer_text(buf);
    char *text = NULL;
    if (!buf->failed) {
        text = (char *)buf->data;
        buf->data = NULL;
    }
    buffer_free(buf);
    return text;
}
