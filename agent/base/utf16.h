/* utf16.h: the system's converter, for encoding.c. */
#pragma once
#include "base/buffer.h"

/* Appends UTF-8, with U+FFFD for each half of a character. The result is then CAUSE_USAGE, with no advice. */
bool utf16_decode(const uint8_t *bytes, size_t size, bool is_big_endian, struct buffer *out, struct error *err);
