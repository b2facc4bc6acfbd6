/* encoding.h: the one place where a file's bytes become text. A byte-order mark declares UTF-16; the rest is UTF-8. */
#pragma once
#include "base/buffer.h"

enum text_encoding { ENCODING_UTF8, ENCODING_UTF16_LE, ENCODING_UTF16_BE };

#define LONGEST_BYTE_ORDER_MARK 3

enum text_encoding text_encoding_of(const void *head, size_t size, size_t *mark_size);

static inline size_t text_unit_size(enum text_encoding encoding)
{
    return encoding == ENCODING_UTF8 ? 1 : 2;
}

static inline unsigned text_unit_at(enum text_encoding encoding, const uint8_t *at)
{
    if (encoding == ENCODING_UTF8)
        return at[0];
    return at[encoding == ENCODING_UTF16_BE] + at[encoding == ENCODING_UTF16_LE] * 256u;
}

/* The first of an ASCII character, or NULL. */
const uint8_t *text_find(enum text_encoding encoding, const uint8_t *bytes, size_t size, char wanted);

/* Appends the text as UTF-8. What is not valid becomes U+FFFD, and then the result is CAUSE_USAGE, as it is for NUL. */
bool text_decode(enum text_encoding encoding, const uint8_t *bytes, size_t size, struct buffer *out, struct error *err);
/* A whole file, with LF for each line end and no mark. An error names the line. */
bool text_decode_file(const void *data, size_t size, struct buffer *out, struct error *err);
