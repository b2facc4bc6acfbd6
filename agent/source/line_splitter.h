/* line_splitter.h: a log's bytes, in pieces of any size, to whole lines of valid UTF-8. A zeroed one reads UTF-8. */
#pragma once
#include "base/cursor.h"
#include "base/encoding.h"

/* A longer line comes in pieces of about this many bytes. */
#define LINE_PIECE_SIZE 32768

struct line_splitter {
    enum text_encoding encoding;
    struct buffer pending; /* The unfinished line, not yet decoded. */
    struct buffer lines;   /* Finished ones, for line_splitter_next. */
};

struct log_line {
    const char *text;
    size_t size;
    bool is_cut; /* The line goes on in the next piece. */
};

void line_splitter_feed(struct line_splitter *splitter, const uint8_t *bytes, size_t size);
/* For the end of a file: what lacks its line end becomes a line. */
void line_splitter_finish(struct line_splitter *splitter);
/* Visits the finished lines, from *position = 0. After the last they are forgotten. */
bool line_splitter_next(struct line_splitter *splitter, size_t *position, struct log_line *out);
void line_splitter_free(struct line_splitter *splitter);
