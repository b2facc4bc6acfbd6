/* head_input.h: reads the numbers, names and sized texts that a trace.dat's head is made of. */
#pragma once
#include "base/units.h"
#include "format/reader.h"

#define HEAD_MAX_TEXT (256 * MEGABYTE)
#define HEAD_MAX_LABEL 256

/* Every failure sets `err`, and leaves `offset` at what could not be read. */
struct head_input {
    struct byte_source *source; /* The file, or one of its sections, expanded. */
    uint64_t offset;
    struct error *err;
};

bool head_damaged(struct head_input *in, const char *what); /* Returns false. */
bool head_read_bytes(struct head_input *in, void *data, size_t size);
bool head_read_number(struct head_input *in, size_t width, uint64_t *out);
bool head_read_label(struct head_input *in, char label[HEAD_MAX_LABEL]);
bool head_expect_label(struct head_input *in, const char *expected);
/* Reads a size of `width` bytes, and that many bytes and a NUL into `out`; or steps over them when `out` is NULL. */
bool head_read_sized(struct head_input *in, size_t width, struct buffer *out);
