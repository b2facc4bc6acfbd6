/* redact.h: a cleaned copy of an input, which is itself an input. Whatever is made from the copy is clean.
 * The copy lies in a nameless temporary file, and the original is only read. */
#pragma once
#include "snapshot/input.h"

struct redact_file {
    const char *name; /* Within the snapshot. */
    struct byte_source *source;
};

struct redact_request {
    struct input *input;
    const struct redact_file *files; /* What the copy is to hold: the input's files, and any others. */
    size_t file_count;
    bool replaces_text; /* Besides removing secrets. */
    void (*tell)(void *context, double done);
    void *context;
};

/* *account is {"removed": {KIND: COUNT}, "left_out": [{"name", "why"}], "notes": [SENTENCE]}, for the caller to free,
 * on failure too.
 * The original is told of damage that only it can show. */
bool redact_input(const struct redact_request *request, struct input **out, json_t **account, struct error *err);
