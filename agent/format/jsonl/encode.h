/* encode.h: JSON's values, appended straight to a buffer, for output too bulky to build as a document. */
#pragma once
#include "event/value.h"

#define APPEND_LITERAL(out, literal) buffer_append((out), "" literal, sizeof(literal) - 1)

/* Valid UTF-8 as a quoted string. All control characters are escaped, so the result is safe for a terminal. */
void jsonl_append_string(struct buffer *out, const char *text, size_t size);
void jsonl_append_text(struct buffer *out, const char *text);
void jsonl_append_integer(struct buffer *out, int64_t number);
/* Digits that read back as the same number, with a point or an exponent. NaN and the infinities become strings. */
void jsonl_append_real(struct buffer *out, double number);
/* Two lower-case digits a byte, unquoted. */
void jsonl_append_hex(struct buffer *out, const uint8_t *bytes, size_t size);
/* "0x1f", unquoted. */
void jsonl_append_address(struct buffer *out, uint64_t address);
void jsonl_append_value(struct buffer *out, const struct value *value, struct buffer *scratch);
/* The event's fields as an object. */
void jsonl_append_fields(struct buffer *out, const struct event *event, struct buffer *scratch);
