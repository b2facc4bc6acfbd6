/* saved_lines.h: the text files of names that lie beside a trace. After a header, each line has a pid, two numbers and
 * a name, with tabs between them. */
#pragma once
#include "base/error.h"
#include <stddef.h>
#include <stdint.h>

struct etl_saved_line {
    uint32_t pid;
    uint64_t numbers[2];
    const char *name;
};

struct etl_line_form {
    const char *header, *in_words;
    bool (*take)(void *context, const struct etl_saved_line *line); /* False when out of memory. */
};

/* Takes UTF-8 or UTF-16. Text of another form fails with CAUSE_DAMAGED, after the lines before the fault.
 * The names point into *text, which the caller frees, after a failure too. */
bool etl_saved_lines_read(const struct etl_line_form *form, const void *data, size_t size, void *context, char **text,
                          struct error *err);
