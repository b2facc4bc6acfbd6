/* unicode.h: conversions that always yield valid UTF-8, with U+FFFD for what is not. All append to `out`. */
#pragma once
#include "base/buffer.h"

#define UNICODE_REPLACEMENT 0xFFFDu

/* Reads one character and advances *at, which must be before end. A bad byte reads as U+FFFD. */
uint32_t utf8_next(const char **at, const char *end);
size_t utf8_valid_prefix(const char *text, size_t size);
void utf8_append_character(struct buffer *out, uint32_t character);
void utf8_append_repaired(struct buffer *out, const char *text, size_t size);
/* As repaired, but control and direction-override characters become visible escapes: safe for a terminal or log. */
void utf8_append_printable(struct buffer *out, const char *text, size_t size);
void utf8_append_from_utf16(struct buffer *out, const void *little_endian, size_t units);
void utf16_append_from_utf8(struct buffer *out, const char *text); /* Little-endian, with no terminator. */

enum text_encoding { ENCODING_UTF8, ENCODING_UTF16_LE, ENCODING_UTF16_BE, ENCODING_UTF32 };
/* Judges by a byte-order mark, whose length goes to *mark_size, or else by where the zero bytes are. */
enum text_encoding text_encoding_of(const void *head, size_t size, size_t *mark_size);
/* A text file as editors save it, to UTF-8 with LF line ends and no mark. Takes UTF-8, UTF-16 of either order,
 * Windows-1252, CRLF and CR. Fails with CAUSE_USAGE for UTF-32 and for binary data. */
bool text_decode_file(const void *data, size_t size, struct buffer *out, struct error *err);
