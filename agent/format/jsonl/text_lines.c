#include "format/jsonl/text_lines.h"
#include "base/array.h"
#include "base/units.h"

#define WINDOW_SIZE (256 * KILOBYTE)

void text_lines_begin(struct text_lines *lines, struct byte_source *source, const uint8_t *head, size_t size)
{
    size_t mark;
    enum text_encoding encoding = text_encoding_of(head, size, &mark);
    *lines = (struct text_lines){.source = source, .start = mark, .encoding = encoding};
    /* The head may end between a CR and its LF. */
    const uint8_t *carriage_return = text_find(encoding, head, size, '\r');
    bool has_lone_return = carriage_return && carriage_return + 2 * text_unit_size(encoding) <= head + size;
    lines->line_end = has_lone_return && !text_find(encoding, head, size, '\n') ? '\r' : '\n';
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
    size_t unit = text_unit_size(lines->encoding);
    uint64_t left = lines->source->size - offset;
    for (;;) {
        size_t held = held_from(lines, offset);
        const uint8_t *start = held ? lines->window.data + (offset - lines->window_offset) : NULL;
        const uint8_t *end = held ? text_find(lines->encoding, start, held, lines->line_end) : NULL;
        size_t size = end ? (size_t)(end - start) : held;
        if (size / unit > limit)
            return error_set(err, CAUSE_DAMAGED, "the line is longer than the limit of %s", size_text(limit).text);
        if (end || held == left) {
            *out = (struct line_place){offset, offset + size + (end ? unit : 0), size};
            return true;
        }
        lines->window_offset = offset;
        if (!load(lines->source, offset, (size_t)LESSER(left, WINDOW_SIZE + 2 * held), &lines->window, err))
            return false;
    }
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
    const uint8_t *bytes = is_held ? lines->window.data + (offset - lines->window_offset) : lines->stray.data;
    buffer_clear(&lines->decoded);
    if (!text_decode(lines->encoding, bytes, size, &lines->decoded, err))
        return NULL;
    const char *text = buffer_text(&lines->decoded);
    for (*text_size = lines->decoded.size; *text_size && strchr(" \t\r\n", text[*text_size - 1]);)
        --*text_size;
    return text;
}
