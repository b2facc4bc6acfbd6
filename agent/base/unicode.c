#include "base/unicode.h"
#include "base/cursor.h"
#include <utf8proc.h>

uint32_t utf8_next(const char **at, const char *end)
{
    int32_t character;
    utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)*at, end - *at, &character);
    *at += length > 0 ? length : 1;
    return length > 0 ? (uint32_t)character : UNICODE_REPLACEMENT;
}

size_t utf8_valid_prefix(const char *text, size_t size)
{
    const char *at = text, *end = size ? text + size : text;
    int32_t character;
    for (utf8proc_ssize_t length; at < end; at += length) {
        if (end - at >= 8 && !(load_u64(at) & UINT64_C(0x8080808080808080)))
            length = 8;
        else if ((uint8_t)*at < 0x80)
            length = 1;
        else if ((length = utf8proc_iterate((const uint8_t *)at, end - at, &character)) < 0)
            break;
    }
    return (size_t)(at - text);
}

static size_t encode(uint8_t *out, uint32_t character)
{
    bool exists = utf8proc_codepoint_valid((int32_t)character);
    return (size_t)utf8proc_encode_char((int32_t)(exists ? character : UNICODE_REPLACEMENT), out);
}

void utf8_append_character(struct buffer *out, uint32_t character)
{
    uint8_t *room = buffer_reserve(out, 4);
    if (room)
        out->size += encode(room, character);
}

bool utf8_append_repaired(struct buffer *out, const char *text, size_t size)
{
    for (bool is_valid = true;; is_valid = false) {
        size_t valid = utf8_valid_prefix(text, size);
        buffer_append(out, text, valid);
        if (valid == size)
            return is_valid;
        utf8_append_character(out, UNICODE_REPLACEMENT);
        text += valid + 1;
        size -= valid + 1;
    }
}

static bool steers_a_terminal(uint32_t character)
{
    return character < 0x20 || (character >= 0x7F && character <= 0x9F) ||
           (character >= 0x2028 && character <= 0x202E) || (character >= 0x2066 && character <= 0x2069);
}

void utf8_append_printable(struct buffer *out, const char *text, size_t size)
{
    for (const char *end = size ? text + size : text; text < end;) {
        const char *plain = text;
        while (text < end && (uint8_t)(*text - 0x20) < 0x5F)
            text++;
        buffer_append(out, plain, (size_t)(text - plain));
        if (text == end)
            return;
        uint32_t character = utf8_next(&text, end);
        if (!steers_a_terminal(character))
            utf8_append_character(out, character);
        else if (character == '\n' || character == '\r' || character == '\t')
            buffer_append_text(out, character == '\n' ? "\\n" : character == '\r' ? "\\r" : "\\t");
        else
            buffer_printf(out, character < 0x80 ? "\\x%02x" : "\\u%04x", (unsigned)character);
    }
}

bool utf16_join(uint32_t *unit, uint32_t next)
{
    bool is_pair = *unit >> 10 == 0xD800 >> 10 && next >> 10 == 0xDC00 >> 10;
    if (is_pair)
        *unit = 0x10000 + ((*unit & 0x3FF) << 10) + (next & 0x3FF);
    return is_pair;
}

void utf8_append_from_utf16(struct buffer *out, const void *little_endian, size_t units)
{
    const uint8_t *source = little_endian;
    uint8_t *room = buffer_reserve(out, units * 3), *at = room;
    if (!room)
        return;
    size_t i = 0;
    /* Nearly all text is ASCII, which goes four units at a time. */
    for (uint64_t four; i + 4 <= units && !((four = load_u64(source + 2 * i)) & UINT64_C(0xFF80FF80FF80FF80));
         i += 4, at += 4) {
        four |= four >> 8;
        store_u32(at, (uint32_t)(four & 0xFFFF) | (uint32_t)(four >> 16 & 0xFFFF0000));
    }
    for (; i < units; i++) {
        uint32_t character = load_u16(source + 2 * i);
        if (i + 1 < units && utf16_join(&character, load_u16(source + 2 * i + 2)))
            i++;
        if (character < 0x80)
            *at++ = (uint8_t)character;
        else
            at += encode(at, character);
    }
    out->size += (size_t)(at - room);
}

void utf16_append_from_utf8(struct buffer *out, const char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        uint32_t character = utf8_next(&text, end);
        if (character >= 0x10000) {
            buffer_append_u16(out, (uint16_t)(0xD800 + ((character - 0x10000) >> 10)));
            character = 0xDC00 + (character & 0x3FF);
        }
        buffer_append_u16(out, (uint16_t)character);
    }
}
