#include "format/jsonl/text_lines.h"
#include "base/array.h"
#include "base/unicode.h"
#include "base/units.h"

#define WINDOW_SIZE (256 * KILOBYTE)
#define END_OF_FILE_MARK 0x1A

static const uint8_t *find_unit(const struct text_lines *lines, const uint8_t *bytes, size_t size, uint8_t wanted)
{
    if (lines->unit == 1)
        return memchr(bytes, wanted, size);
    for (size_t i = 0; i + 1 < size; i += 2)
        if (bytes[i + lines->is_big_endian] == wanted && bytes[i + !lines->is_big_endian] == 0)
            return bytes + i;
    return NULL;
}

bool text_lines_begin(struct text_lines *lines, struct byte_source *source, const uint8_t *head, size_t size)
{
    size_t mark = 0;
    enum text_encoding encoding = text_encoding_of(head, size, &mark);
    *lines = (struct text_lines){.source = source, .start = mark, .unit = encoding == ENCODING_UTF8 ? 1 : 2};
    lines->is_big_endian = encoding == ENCODING_UTF16_BE;
    /* The head may end between a CR and its LF. */
    const uint8_t *carriage_return = find_unit(lines, head, size, '\r');
    bool has_lone_return = carriage_return && carriage_return + 2 * lines->unit <= head + size;
    lines->line_end = has_lone_return && !find_unit(lines, head, size, '\n') ? '\r' : '\n';
    return encoding != ENCODING_UTF32;
}

void text_lines_free(struct text_lines *lines)
{
    buffer_free(&lines->window);
    buffer_free(&lines->stray);
    buffer_free(&lines->decoded);
}

static bool load(struct byte_source *source, uint64_t offset, size_t size, struct buffer *into, struct error *err)
{
    buffer_clear(into);
    uint8_t *room = buffer_reserve(into, size);
    if (!room)
        return error_no_memory(err);
    if (!source->read_at(source, offset, room, size, err))
        return false;
    into->size = size;
    return true;
}

/* How many bytes from `offset` on are in the window. */
static size_t held_from(const struct text_lines *lines, uint64_t offset)
{
    uint64_t within = offset - lines->window_offset;
    return within < lines->window.size ? lines->window.size - (size_t)within : 0;
}

bool text_lines_find(struct text_lines *lines, uint64_t offset, size_t limit, struct line_place *out, struct error *err)
{
    uint64_t left = lines->source->size - offset;
    for (;;) {
        size_t held = held_from(lines, offset);
        const uint8_t *start = held ? lines->window.data + (offset - lines->window_offset) : NULL;
        const uint8_t *end = held ? find_unit(lines, start, held, lines->line_end) : NULL;
        size_t size = end ? (size_t)(end - start) : held;
        if (size / lines->unit > limit)
            return error_set(err, CAUSE_DAMAGED, "the line is longer than the limit of %s", size_text(limit).text);
        if (end || held == left) {
            *out = (struct line_place){offset, offset + size + (end ? lines->unit : 0), size};
            return true;
        }
        lines->window_offset = offset;
        if (!load(lines->source, offset, (size_t)LESSER(left, WINDOW_SIZE + 2 * held), &lines->window, err))
            return false;
    }
}

static void decode_utf16(struct text_lines *lines, const uint8_t *bytes, size_t size)
{
    if (lines->is_big_endian) {
        /* `bytes` may be the stray buffer itself, which then has room already. */
        lines->stray.size = 0;
        uint8_t *swapped = bytes == lines->stray.data ? lines->stray.data : buffer_reserve(&lines->stray, size);
        if (!swapped) {
            lines->decoded.failed = true;
            return;
        }
        for (size_t i = 0; i + 1 < size; i += 2) {
            uint8_t high = bytes[i];
            swapped[i] = bytes[i + 1];
            swapped[i + 1] = high;
        }
        bytes = swapped;
    }
    utf8_append_from_utf16(&lines->decoded, bytes, size / 2);
}

static const char *decode(struct text_lines *lines, const uint8_t *bytes, size_t *size)
{
    if (lines->unit == 1 && utf8_valid_prefix((const char *)bytes, *size) == *size)
        return (const char *)bytes;
    buffer_clear(&lines->decoded);
    if (lines->unit == 2)
        decode_utf16(lines, bytes, *size);
    else if (!text_decode_file(bytes, *size, &lines->decoded, NULL))
        return (const char *)bytes;
    *size = lines->decoded.size;
    return lines->decoded.failed ? NULL : buffer_text(&lines->decoded);
}

const char *text_lines_read(struct text_lines *lines, uint64_t offset, size_t size, size_t *text_size,
                            struct error *err)
{
    *text_size = 0;
    if (size == 0)
        return "";
    bool is_held = held_from(lines, offset) >= size;
    if (!is_held && !load(lines->source, offset, size, &lines->stray, err))
        return NULL;
    const char *text =
        decode(lines, is_held ? lines->window.data + (offset - lines->window_offset) : lines->stray.data, &size);
    if (!text) {
        error_no_memory(err);
        return NULL;
    }
    while (size > 0 && text[size - 1] && (strchr(" \t\r\n", text[size - 1]) || text[size - 1] == END_OF_FILE_MARK))
        size--;
    *text_size = size;
    return text;
}
