/* compression.h: the ways in which version 7 of trace.dat packs its sections and pages. */
#pragma once
#include "format/reader.h"

#define PACKED_HEADER_SIZE 8 /* Each packed block begins with its size in the file and its size once expanded. */

enum compression { COMPRESSION_NONE, COMPRESSION_ZLIB, COMPRESSION_ZSTD };

/* Zero it and set `method`. */
struct expander {
    enum compression method;
    struct buffer packed;
    struct ZSTD_DCtx_s *zstd;
};

/* False for a name that is not known. */
bool compression_named(const char *name, enum compression *out);

/* Replaces `out` with the block at *offset, which must end by `end` and expand to at most `limit` bytes. Fails with
 * CAUSE_DAMAGED for an unsound block. *offset moves past the block whenever its size is believable. */
bool expander_read(struct expander *expander, struct byte_source *source, uint64_t *offset, uint64_t end,
                   uint64_t limit, struct buffer *out, struct error *err);
void expander_free(struct expander *expander);
