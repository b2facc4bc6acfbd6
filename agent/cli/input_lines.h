/* input_lines.h: standard input as lines of UTF-8, as they arrive, whatever shell or editor produced it. */
#pragma once
#include "control/wire.h"

/* A zeroed one is ready. */
struct input_lines {
    struct buffer undecoded;
    struct message_lines decoded;
    bool has_begun, has_ended;
    int encoding;
};

/* Waits for more input; input_lines_next then gives the lines that are whole. At the end it sets has_ended.
 * A line longer than `limit` bytes is CAUSE_USAGE. */
bool input_lines_read(struct input_lines *input, size_t limit, struct error *err);
/* A line without the white space around it, or NULL. */
const char *input_lines_next(struct input_lines *input, size_t *size);
void input_lines_free(struct input_lines *input);
