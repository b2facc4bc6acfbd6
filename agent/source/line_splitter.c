#include "source/line_splitter.h"

#define HEADER_SIZE 5 /* Before each finished line: its u32 size, and a byte that says whether it is cut. */

static bool is_wide(const struct line_splitter *splitter)
{
    return splitter->encoding == ENCODING_UTF16_LE || splitter->encoding == ENCODING_UTF16_BE;
}

static void end_line(struct line_splitter *splitter, bool is_cut)
{
    struct buffer *lines = &splitter->lines, *pending = &splitter->pending;
    size_t start = lines->size;
    buffer_append_u32(lines, 0);
    buffer_append_u8(lines, is_cut);
    if (pending->size && is_wide(splitter))
        utf8_append_from_utf16(lines, pending->data, pending->size / 2);
    else if (pending->size)
        utf8_append_repaired(lines, (const char *)pending->data, pending->size);
    buffer_clear(pending);
    if (lines->failed) {
        lines->size = start;
        return;
    }
    if (!is_cut && lines->size > start + HEADER_SIZE && lines->data[lines->size - 1] == '\r')
        lines->size--;
    store_u32(lines->data + start, (uint32_t)(lines->size - start - HEADER_SIZE));
}

static void take_unit(struct line_splitter *splitter, uint16_t unit)
{
    bool wide = is_wide(splitter);
    if (unit == '\n') {
        end_line(splitter, false);
        return;
    }
    /* A writer that goes on at its old position after a truncation leaves a run of zeros. */
    if (!unit)
        return;
    bool continues_character = wide ? (unit & 0xFC00) == 0xDC00 : (unit & 0xC0) == 0x80;
    if (splitter->pending.size >= (continues_character ? LINE_PIECE_SIZE + 4 : LINE_PIECE_SIZE))
        end_line(splitter, true);
    if (wide)
        buffer_append_u16(&splitter->pending, unit);
    else
        buffer_append_u8(&splitter->pending, (uint8_t)unit);
}

void line_splitter_feed(struct line_splitter *splitter, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        uint8_t first = splitter->half_unit;
        if (!is_wide(splitter))
            take_unit(splitter, bytes[i]);
        else if ((splitter->has_half_unit = !splitter->has_half_unit))
            splitter->half_unit = bytes[i];
        else if (splitter->encoding == ENCODING_UTF16_LE)
            take_unit(splitter, (uint16_t)(first | bytes[i] << 8));
        else
            take_unit(splitter, (uint16_t)(first << 8 | bytes[i]));
    }
}

void line_splitter_finish(struct line_splitter *splitter)
{
    if (splitter->pending.size)
        end_line(splitter, false);
    splitter->has_half_unit = false;
}

bool line_splitter_next(struct line_splitter *splitter, size_t *position, struct log_line *out)
{
    if (*position >= splitter->lines.size) {
        buffer_free(&splitter->lines);
        return false;
    }
    const uint8_t *header = splitter->lines.data + *position;
    *out = (struct log_line){(const char *)header + HEADER_SIZE, load_u32(header), header[4]};
    *position += HEADER_SIZE + out->size;
    return true;
}

void line_splitter_free(struct line_splitter *splitter)
{
    buffer_free(&splitter->pending);
    buffer_free(&splitter->lines);
}
