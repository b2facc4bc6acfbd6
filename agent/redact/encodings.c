#include "redact/encodings.h"
#include "base/array.h"
#include "base/unicode.h"
#include <stdio.h>

#define ESCAPE_SIZE 6

/* One character, or in JSON and hexadecimal one byte. */
struct piece {
    uint8_t text[4];
    size_t text_size, stored_size;
};

static int hex_value(const uint8_t *digits, size_t count)
{
    int value = 0;
    for (size_t i = 0; i < count; i++) {
        int letter = digits[i] | 0x20;
        if ((digits[i] < '0' || digits[i] > '9') && (letter < 'a' || letter > 'f'))
            return -1;
        value = value * 16 + (digits[i] <= '9' ? digits[i] - '0' : letter - 'a' + 10);
    }
    return value;
}

static size_t unit_size(enum stored_form form)
{
    return form == FORM_JSON ? ESCAPE_SIZE : 2;
}

/* A UTF-16 unit, or -1. */
static int unit_at(enum stored_form form, const uint8_t *at, size_t left)
{
    if (left < unit_size(form))
        return -1;
    if (form == FORM_JSON)
        return at[0] == '\\' && at[1] == 'u' ? hex_value(at + 2, 4) : -1;
    return form == FORM_UTF16_LE ? at[0] | at[1] << 8 : at[0] << 8 | at[1];
}

static struct piece piece_of(uint32_t character, size_t stored_size)
{
    static const uint8_t leads[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t size = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    struct piece piece = {.text_size = size, .stored_size = stored_size};
    for (size_t i = size - 1; i > 0; i--, character >>= 6)
        piece.text[i] = (uint8_t)(0x80 | (character & 0x3F));
    piece.text[0] = (uint8_t)(leads[size] | character);
    return piece;
}

static struct piece piece_at(enum stored_form form, const uint8_t *at, size_t left)
{
    if (form == FORM_HEX)
        return (struct piece){{left < 2 ? 0 : (uint8_t)hex_value(at, 2)}, 1, LESSER(left, 2)};
    int unit = unit_at(form, at, left);
    if (unit < 0 && (form != FORM_JSON || *at != '\\' || left < 2))
        return (struct piece){{*at}, 1, 1};
    if (unit < 0)
        return piece_of(at[1] == 'n' ? '\n' : at[1] == 'r' ? '\r' : at[1] >= 'a' ? '\t' : at[1], 2);
    size_t size = unit_size(form);
    if (unit < 0xD800 || unit > 0xDFFF)
        return piece_of((uint32_t)unit, size);
    int low = unit < 0xDC00 ? unit_at(form, at + size, left - size) : -1;
    return low >= 0xDC00 && low <= 0xDFFF
               ? piece_of((uint32_t)(0x10000 + ((unit - 0xD800) << 10) + low - 0xDC00), 2 * size)
               : piece_of(UNICODE_REPLACEMENT, size);
}

void stored_form_decode(enum stored_form form, const uint8_t *stored, size_t size, struct buffer *out)
{
    buffer_clear(out);
    uint8_t *text = buffer_reserve(out, 2 * size + sizeof(struct piece));
    for (size_t at = 0; text && at < size;) {
        if (form == FORM_UTF16_LE && size - at >= 2 && stored[at] < 0x80 && !stored[at + 1]) {
            text[out->size++] = stored[at];
            at += 2;
            continue;
        }
        struct piece piece = piece_at(form, stored + at, size - at);
        memcpy(text + out->size, piece.text, sizeof piece.text);
        out->size += piece.text_size;
        at += piece.stored_size;
    }
}

static void store_unit(enum stored_form form, uint8_t *at, uint32_t unit)
{
    char escape[ESCAPE_SIZE + 1];
    if (form == FORM_JSON) {
        snprintf(escape, sizeof escape, "\\u%04x", (unsigned)(unit & 0xFFFF));
        memcpy(at, escape, ESCAPE_SIZE);
        return;
    }
    at[form == FORM_UTF16_BE] = (uint8_t)unit;
    at[form != FORM_UTF16_BE] = (uint8_t)(unit >> 8);
}

static void store_piece(enum stored_form form, uint8_t *at, const struct piece *old, const uint8_t *changed)
{
    const char *text = (const char *)changed;
    size_t size = unit_size(form);
    if (form == FORM_HEX && old->stored_size == 2) {
        at[0] = (uint8_t) "0123456789abcdef"[*changed >> 4];
        at[1] = (uint8_t) "0123456789abcdef"[*changed & 15];
    } else if (old->stored_size < size) {
        memset(at, *changed, old->stored_size);
    } else {
        uint32_t character = utf8_next(&text, text + old->text_size);
        bool is_pair = character >= 0x10000;
        store_unit(form, at, is_pair ? 0xD800 + ((character - 0x10000) >> 10) : character);
        if (old->stored_size > size)
            store_unit(form, at + size, is_pair ? 0xDC00 + (character & 0x3FF) : character);
    }
}

void stored_form_update(enum stored_form form, uint8_t *stored, size_t size, const uint8_t *changed)
{
    for (size_t at = 0; at < size;) {
        struct piece piece = piece_at(form, stored + at, size - at);
        if (piece.text[0] != *changed || memcmp(piece.text, changed, piece.text_size) != 0)
            store_piece(form, stored + at, &piece, changed);
        changed += piece.text_size;
        at += piece.stored_size;
    }
}
