/* input_lines.h: standard input as lines of UTF-8, as they arrive. */
#pragma once
#include "base/encoding.h"

/* A zeroed one is ready. */
struct input_lines {
    struct buffer bytes, line;
    size_t taken;
    bool has_begun, has_ended;
    enum text_encoding encoding;
};

/* Waits for more input; input_lines_next then gives the lines that are whole. At the end it sets has_ended.
 * A line longer than `limit` code units is CAUSE_USAGE. */
bool input_lines_read(struct input_lines *input, size_t limit, struct error *err);
/* Sets *line to the next one, without the white space at its end, or to NULL. Fails for one that is not text. */
bool input_lines_next(struct input_lines *input, const char **line, size_t *size, struct error *err);
void input_lines_free(struct input_lines *input);
