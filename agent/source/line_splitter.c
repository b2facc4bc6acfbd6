#include "source/line_splitter.h"

#define HEADER_SIZE 5 /* Before each finished line: its u32 size, and a byte that says whether it is cut. */

/* Makes a line of the first `size` pending bytes. */
static void end_line(struct line_splitter *splitter, size_t size, bool is_cut)
{
    struct buffer *lines = &splitter->lines;
    size_t start = lines->size;
    buffer_append_u32(lines, 0);
    buffer_append_u8(lines, is_cut);
    /* A log is not ours to refuse: it keeps its U+FFFD. */
    text_decode(splitter->encoding, splitter->pending.data, size, lines, NULL);
    buffer_consume(&splitter->pending, size);
    if (lines->failed) {
        lines->size = start;
        return;
    }
    if (!is_cut && lines->size > start + HEADER_SIZE && lines->data[lines->size - 1] == '\r')
        lines->size--;
    store_u32(lines->data + start, (uint32_t)(lines->size - start - HEADER_SIZE));
}

void line_splitter_feed(struct line_splitter *splitter, const uint8_t *bytes, size_t size)
{
    struct buffer *pending = &splitter->pending;
    size_t unit_size = text_unit_size(splitter->encoding);
    pending->failed = false;
    for (size_t i = 0; i < size; i++) {
        buffer_append_u8(pending, bytes[i]);
        if (pending->failed || pending->size % unit_size)
            continue;
        size_t before = pending->size - unit_size;
        unsigned unit = text_unit_at(splitter->encoding, pending->data + before);
        bool continues_character = unit_size == 2 ? (unit & 0xFC00) == 0xDC00 : (unit & 0xC0) == 0x80;
        /* A writer that goes on at its old position after a truncation leaves a run of zeros. */
        if (!unit || unit == '\n')
            pending->size = before;
        if (unit == '\n' || (unit && before >= LINE_PIECE_SIZE + (continues_character ? 4 : 0)))
            end_line(splitter, before, unit != '\n');
    }
}

void line_splitter_finish(struct line_splitter *splitter)
{
    if (splitter->pending.size)
        end_line(splitter, splitter->pending.size, false);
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
