#include "base/unicode.h"
#include "base/array.h"
#include "base/cursor.h"

/* The length of the well-formed sequence at `at`, or 0. */
static size_t decode(const uint8_t *at, size_t left, uint32_t *character)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = at[0] < 0x80 ? 1 : at[0] < 0xC2 ? 0 : at[0] < 0xE0 ? 2 : at[0] < 0xF0 ? 3 : at[0] < 0xF5 ? 4 : 0;
    if (!length || length > left)
        return 0;
    uint32_t value = length == 1 ? at[0] : at[0] & (0x7Fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        value = value << 6 | (at[i] & 0x3Fu);
    }
    if (value < least[length] || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF))
        return 0;
    *character = value;
    return length;
}

uint32_t utf8_next(const char **at, const char *end)
{
    uint32_t character = UNICODE_REPLACEMENT;
    size_t length = decode((const uint8_t *)*at, (size_t)(end - *at), &character);
    *at += length ? length : 1;
    return character;
}

size_t utf8_valid_prefix(const char *text, size_t size)
{
    size_t done = 0;
    while (done < size) {
        uint32_t character;
        size_t length;
        if (size - done >= 8 && !(load_u64(text + done) & UINT64_C(0x8080808080808080)))
            length = 8;
        else if ((uint8_t)text[done] < 0x80)
            length = 1;
        else
            length = decode((const uint8_t *)text + done, size - done, &character);
        if (!length)
            break;
        done += length;
    }
    return done;
}

static inline size_t encode(uint8_t *out, uint32_t character)
{
    if (character < 0x80) {
        out[0] = (uint8_t)character;
        return 1;
    }
    size_t length = character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i; i--, character >>= 6)
        out[i] = (uint8_t)(0x80 | (character & 0x3F));
    out[0] = (uint8_t)((0xF00u >> length) | character);
    return length;
}

void utf8_append_character(struct buffer *out, uint32_t character)
{
    bool exists = character <= 0x10FFFF && (character < 0xD800 || character > 0xDFFF);
    uint8_t *room = buffer_reserve(out, 4);
    if (room)
        out->size += encode(room, exists ? character : UNICODE_REPLACEMENT);
}

void utf8_append_repaired(struct buffer *out, const char *text, size_t size)
{
    for (;;) {
        size_t valid = utf8_valid_prefix(text, size);
        buffer_append(out, text, valid);
        if (valid == size)
            return;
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
        if (character >= 0xD800 && character <= 0xDFFF) {
            uint32_t low = character < 0xDC00 && i + 1 < units ? load_u16(source + 2 * i + 2) : 0;
            bool paired = low >= 0xDC00 && low <= 0xDFFF;
            character = paired ? 0x10000 + ((character - 0xD800) << 10) + (low - 0xDC00) : UNICODE_REPLACEMENT;
            i += paired;
        }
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

enum text_encoding text_encoding_of(const void *head, size_t size, size_t *mark_size)
{
    static const struct {
        const char *bytes;
        size_t size;
        enum text_encoding encoding;
    } marks[] = {
        {"\xFF\xFE\0\0", 4, ENCODING_UTF32}, {"\0\0\xFE\xFF", 4, ENCODING_UTF32}, {"\xEF\xBB\xBF", 3, ENCODING_UTF8},
        {"\xFF\xFE", 2, ENCODING_UTF16_LE},  {"\xFE\xFF", 2, ENCODING_UTF16_BE},
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        *mark_size = marks[i].size;
        if (size >= marks[i].size && memcmp(head, marks[i].bytes, marks[i].size) == 0)
            return marks[i].encoding;
    }
    *mark_size = 0;
    size_t zeros[2] = {0}, sample = LESSER(size, 256) & ~(size_t)1;
    for (size_t i = 0; i < sample; i++)
        zeros[i & 1] += ((const uint8_t *)head)[i] == 0;
    if (zeros[1] * 6 > sample && zeros[0] * 8 < zeros[1])
        return ENCODING_UTF16_LE;
    return zeros[0] * 6 > sample && zeros[1] * 8 < zeros[0] ? ENCODING_UTF16_BE : ENCODING_UTF8;
}

/* Bytes that are not UTF-8 are taken as Windows-1252, which is what Notepad calls ANSI. */
static void append_8_bit(struct buffer *out, const char *text, size_t size)
{
    static const uint16_t from_0x80[32] = {
        0x20AC, 0xFFFD, 0x201A, 0x0192, 0x201E, 0x2026, 0x2020, 0x2021, 0x02C6, 0x2030, 0x0160,
        0x2039, 0x0152, 0xFFFD, 0x017D, 0xFFFD, 0xFFFD, 0x2018, 0x2019, 0x201C, 0x201D, 0x2022,
        0x2013, 0x2014, 0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0xFFFD, 0x017E, 0x0178,
    };
    for (;;) {
        size_t valid = utf8_valid_prefix(text, size);
        buffer_append(out, text, valid);
        if (valid == size)
            return;
        uint8_t byte = (uint8_t)text[valid];
        utf8_append_character(out, byte < 0xA0 ? from_0x80[byte - 0x80] : byte);
        text += valid + 1;
        size -= valid + 1;
    }
}

static void append_utf16_be(struct buffer *out, const uint8_t *data, size_t units)
{
    struct buffer swapped = {0};
    for (size_t i = 0; i < units; i++)
        buffer_append_u16(&swapped, (uint16_t)(data[2 * i] << 8 | data[2 * i + 1]));
    utf8_append_from_utf16(out, swapped.data, swapped.size / 2);
    out->failed |= swapped.failed;
    buffer_free(&swapped);
}

/* CRLF and CR become LF. CR CR LF, left by converting twice, is one line end too. */
static void unify_line_ends(struct buffer *text, size_t from)
{
    size_t kept = from;
    for (size_t i = from; i < text->size; i++) {
        size_t left = text->size - i;
        const uint8_t *at = text->data + i;
        if (at[0] != '\r')
            text->data[kept++] = at[0];
        else if (!(left > 1 && at[1] == '\n') && !(left > 2 && at[1] == '\r' && at[2] == '\n'))
            text->data[kept++] = '\n';
    }
    text->size = kept;
}

bool text_decode_file(const void *data, size_t size, struct buffer *out, struct error *err)
{
    if (!size)
        return true;
    size_t mark, start = out->size;
    enum text_encoding encoding = text_encoding_of(data, size, &mark);
    const uint8_t *text = (const uint8_t *)data + mark;
    size -= mark;
    if (encoding == ENCODING_UTF32)
        return error_set(err, CAUSE_USAGE, "the file is UTF-32; save it as UTF-8");
    if (encoding != ENCODING_UTF8 && size % 2)
        return error_set(err, CAUSE_USAGE, "the file is UTF-16 but ends in half a character; save it again as UTF-8");
    if (encoding == ENCODING_UTF8)
        append_8_bit(out, (const char *)text, size);
    else if (encoding == ENCODING_UTF16_LE)
        utf8_append_from_utf16(out, text, size / 2);
    else
        append_utf16_be(out, text, size / 2);
    if (out->failed)
        return error_no_memory(err);
    unify_line_ends(out, start);
    /* DOS tools end a file with Ctrl-Z. */
    if (out->size > start && out->data[out->size - 1] == 0x1A)
        out->size--;
    if (out->size > start && memchr(out->data + start, 0, out->size - start))
        return error_set(err, CAUSE_USAGE,
                         "the file has NUL bytes, so it is binary or mixes encodings; save it as UTF-8 text");
    return true;
}
