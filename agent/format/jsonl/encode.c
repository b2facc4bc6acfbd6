#include "format/jsonl/encode.h"
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define LONGEST_ESCAPE 6
#define C1_LEAD_BYTE 0xC2

static const char hex_digits[] = "0123456789abcdef";

static uint8_t *put_escape(uint8_t *at, uint8_t character)
{
    *at++ = '\\';
    switch (character) {
    case '"':
    case '\\':
        *at++ = character;
        return at;
    case '\n':
        *at++ = 'n';
        return at;
    case '\r':
        *at++ = 'r';
        return at;
    case '\t':
        *at++ = 't';
        return at;
    default:
        memcpy(at, "u00", 3);
        at[3] = (uint8_t)hex_digits[character >> 4];
        at[4] = (uint8_t)hex_digits[character & 15];
        return at + 5;
    }
}

void jsonl_append_string(struct buffer *out, const char *text, size_t size)
{
    uint8_t *at = buffer_reserve(out, size * LONGEST_ESCAPE + 2);
    if (!at)
        return;
    const uint8_t *bytes = (const uint8_t *)text;
    *at++ = '"';
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = bytes[i];
        if (byte < ' ' || byte == '"' || byte == '\\' || byte == 0x7F)
            at = put_escape(at, byte);
        else if (byte == C1_LEAD_BYTE && i + 1 < size && bytes[i + 1] < 0xA0)
            at = put_escape(at, bytes[++i]);
        else
            *at++ = byte;
    }
    *at++ = '"';
    out->size = (size_t)(at - out->data);
}

void jsonl_append_text(struct buffer *out, const char *text)
{
    jsonl_append_string(out, text, strlen(text));
}

void jsonl_append_integer(struct buffer *out, int64_t number)
{
    enum { LONGEST = 20 };
    /* A copy of fixed size is much cheaper than one of the right size. */
    char digits[2 * LONGEST] = {0};
    char *first = digits + LONGEST;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--first = '-';
    uint8_t *room = buffer_reserve(out, LONGEST);
    if (!room)
        return;
    memcpy(room, first, LONGEST);
    out->size += (size_t)(digits + LONGEST - first);
}

static void append_digits(struct buffer *out, double number, bool is_single)
{
    if (!isfinite(number)) {
        jsonl_append_text(out, isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
        return;
    }
    char text[40];
    for (int digits = is_single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (is_single ? strtof(text, NULL) == (float)number : strtod(text, NULL) == number)
            break;
    }
    buffer_append_text(out, text);
    if (!strpbrk(text, ".e"))
        APPEND_LITERAL(out, ".0");
}

void jsonl_append_real(struct buffer *out, double number)
{
    append_digits(out, number, false);
}

void jsonl_append_hex(struct buffer *out, const uint8_t *bytes, size_t size)
{
    uint8_t *at = buffer_reserve(out, 2 * size);
    if (!at)
        return;
    for (size_t i = 0; i < size; i++) {
        *at++ = (uint8_t)hex_digits[bytes[i] >> 4];
        *at++ = (uint8_t)hex_digits[bytes[i] & 15];
    }
    out->size += 2 * size;
}

void jsonl_append_address(struct buffer *out, uint64_t address)
{
    char digits[16];
    size_t first = sizeof digits;
    do
        digits[--first] = hex_digits[address & 15];
    while (address >>= 4);
    APPEND_LITERAL(out, "0x");
    buffer_append(out, digits + first, sizeof digits - first);
}

static void append_items(struct buffer *out, struct value_walk walk, bool is_list, struct buffer *scratch)
{
    const char *name;
    struct value item;
    buffer_append_u8(out, is_list ? '[' : '{');
    for (bool is_first = true; value_next(&walk, &name, scratch, &item); is_first = false) {
        if (!is_first)
            buffer_append_u8(out, ',');
        if (!is_list) {
            jsonl_append_text(out, name);
            buffer_append_u8(out, ':');
        }
        jsonl_append_value(out, &item, scratch);
    }
    buffer_append_u8(out, is_list ? ']' : '}');
}

void jsonl_append_value(struct buffer *out, const struct value *value, struct buffer *scratch)
{
    switch (value->kind) {
    case VALUE_NULL:
        APPEND_LITERAL(out, "null");
        break;
    case VALUE_BOOL:
        buffer_append_text(out, value->boolean ? "true" : "false");
        break;
    case VALUE_INT:
        jsonl_append_integer(out, value->integer);
        break;
    case VALUE_FLOAT:
        append_digits(out, value->real,
                      value->field && value->field->type == FIELD_FLOAT && value->field->size == sizeof(float));
        break;
    case VALUE_TEXT:
        jsonl_append_string(out, value->text.data, value->text.size);
        break;
    case VALUE_LIST:
    case VALUE_MAP:
        append_items(out, value->items, value->kind == VALUE_LIST, scratch);
        break;
    }
}

void jsonl_append_fields(struct buffer *out, const struct event *event, struct buffer *scratch)
{
    append_items(out, event_fields(event), false, scratch);
}
