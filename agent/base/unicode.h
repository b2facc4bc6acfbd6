/* unicode.h: conversions that always yield valid UTF-8, with U+FFFD for what is not. All append to `out`. */
#pragma once
#include "base/buffer.h"

#define UNICODE_REPLACEMENT 0xFFFDu

/* Reads one character and advances *at, which must be before end. A bad byte reads as U+FFFD. */
uint32_t utf8_next(const char **at, const char *end);
size_t utf8_valid_prefix(const char *text, size_t size);
void utf8_append_character(struct buffer *out, uint32_t character);
bool utf8_append_repaired(struct buffer *out, const char *text, size_t size); /* Whether it was valid. */
/* As repaired, but control and direction-override characters become visible escapes: safe for a terminal or log. */
void utf8_append_printable(struct buffer *out, const char *text, size_t size);
/* When *unit and the next are the two halves of a character, *unit becomes that character. */
bool utf16_join(uint32_t *unit, uint32_t next);
/* For an event's strings. Files go through encoding.h. */
void utf8_append_from_utf16(struct buffer *out, const void *little_endian, size_t units);
void utf16_append_from_utf8(struct buffer *out, const char *text); /* Little-endian, with no terminator. */
