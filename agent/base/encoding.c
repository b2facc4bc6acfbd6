#include "base/encoding.h"
#include "base/array.h"
#include "base/unicode.h"

enum text_encoding text_encoding_of(const void *head, size_t size, size_t *mark_size)
{
    static const char *const marks[] = {
        [ENCODING_UTF8] = "\xEF\xBB\xBF", [ENCODING_UTF16_LE] = "\xFF\xFE", [ENCODING_UTF16_BE] = "\xFE\xFF"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if ((*mark_size = strlen(marks[i])) <= size && memcmp(head, marks[i], *mark_size) == 0)
            return (enum text_encoding)i;
    *mark_size = 0;
    return ENCODING_UTF8;
}

const uint8_t *text_find(enum text_encoding encoding, const uint8_t *bytes, size_t size, char wanted)
{
    if (encoding == ENCODING_UTF8)
        return memchr(bytes, wanted, size);
    for (size_t i = 0; i + 1 < size; i += 2)
        if (text_unit_at(encoding, bytes + i) == (unsigned)wanted)
            return bytes + i;
    return NULL;
}

/* Not iconv, which loads UTF-16 from a module that a static program or a slim container does not have. */
static bool append_utf16(enum text_encoding encoding, const uint8_t *bytes, size_t size, struct buffer *out)
{
    bool is_whole = size % 2 == 0;
    for (size_t i = 0; i < size; i += 2) {
        uint32_t character = i + 1 < size ? text_unit_at(encoding, bytes + i) : UNICODE_REPLACEMENT;
        if (i + 3 < size && utf16_join(&character, text_unit_at(encoding, bytes + i + 2)))
            i += 2;
        is_whole &= character < 0xD800 || character > 0xDFFF;
        utf8_append_character(out, character);
    }
    return is_whole;
}

bool text_decode(enum text_encoding encoding, const uint8_t *bytes, size_t size, struct buffer *out, struct error *err)
{
    bool ok = encoding == ENCODING_UTF8 ? utf8_append_repaired(out, (const char *)bytes, size) ||
                                              error_set(err, CAUSE_USAGE, "the text is not UTF-8")
                                        : append_utf16(encoding, bytes, size, out) ||
                                              error_set(err, CAUSE_USAGE, "the UTF-16 text has half a character");
    if (out->failed)
        return error_no_memory(err);
    if (size && text_find(encoding, bytes, size, 0))
        ok = error_set(err, CAUSE_USAGE, "the text has NULs, like binary data, UTF-32 or UTF-16 without its mark");
    return ok || error_advise(err, "save it as UTF-8");
}

static bool take_unit(enum text_encoding encoding, const uint8_t **at, const uint8_t *end, unsigned wanted)
{
    size_t unit = text_unit_size(encoding);
    bool is_there = (size_t)(end - *at) >= unit && text_unit_at(encoding, *at) == wanted;
    *at += is_there ? unit : 0;
    return is_there;
}

/* LF, CRLF or CR. CR CR LF, left by converting twice, is one line end too. */
static bool take_line_end(enum text_encoding encoding, const uint8_t **at, const uint8_t *end)
{
    bool has_return = take_unit(encoding, at, end, '\r');
    const uint8_t *further = *at;
    take_unit(encoding, &further, end, '\r');
    if (!take_unit(encoding, &further, end, '\n'))
        return has_return;
    *at = further;
    return true;
}

bool text_decode_file(const void *data, size_t size, struct buffer *out, struct error *err)
{
    if (!size)
        return true;
    size_t mark_size;
    enum text_encoding encoding = text_encoding_of(data, size, &mark_size);
    const uint8_t *at = (const uint8_t *)data + mark_size, *end = (const uint8_t *)data + size;
    for (size_t number = 1; at < end; number++) {
        const uint8_t *start = at, *stop = at;
        while (at < end && !take_line_end(encoding, &at, end))
            stop = at += LESSER(text_unit_size(encoding), (size_t)(end - at));
        if (!text_decode(encoding, start, (size_t)(stop - start), out, err))
            return error_wrap(err, "line %zu", number);
        buffer_append(out, "\n", stop < at);
    }
    return !out->failed || error_no_memory(err);
}
