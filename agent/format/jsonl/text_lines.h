/* text_lines.h: the lines of a text file of any size, as UTF-8. */
#pragma once
#include "base/encoding.h"
#include "format/reader.h"

struct text_lines {
    struct byte_source *source;
    uint64_t start; /* Of the first line, past any byte-order mark. */
    enum text_encoding encoding;
    char line_end;
    struct buffer window, stray, decoded;
    uint64_t window_offset;
};

/* Where a line lies. Its end of line is not part of it. */
struct line_place {
    uint64_t offset, next;
    size_t size;
};

/* `head` is the file's first bytes. */
void text_lines_begin(struct text_lines *lines, struct byte_source *source, const uint8_t *head, size_t size);
void text_lines_free(struct text_lines *lines);
/* The line that starts at `offset`. One longer than `limit` code units is CAUSE_DAMAGED. */
bool text_lines_find(struct text_lines *lines, uint64_t offset, size_t limit, struct line_place *out,
                     struct error *err);
/* A line's text without the white space at its end. It lasts until the next call. NULL on failure,
 * which is CAUSE_USAGE for a line that is not text. */
const char *text_lines_read(struct text_lines *lines, uint64_t offset, size_t size, size_t *text_size,
                            struct error *err);
