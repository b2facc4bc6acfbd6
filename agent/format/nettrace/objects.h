/* objects.h: the framing of a nettrace stream (version 4 and 5): a Trace object, blocks, and an end mark. */
#pragma once
#include "base/array.h"
#include "base/cursor.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "format/reader.h"

enum nettrace_kind {
    /* Stored in ring chunks: never renumber. */
    NETTRACE_METADATA = 1,
    NETTRACE_STACKS = 2,
    NETTRACE_EVENTS = 3,
    NETTRACE_SEQUENCE_POINT = 4,
    NETTRACE_TRACE,
    NETTRACE_UNKNOWN_BLOCK,
    NETTRACE_UNTRANSLATED, /* Of version 6. */
    NETTRACE_END,
};

struct nettrace_object {
    enum nettrace_kind kind;
    const uint8_t *body;
    size_t size;
    size_t extent; /* Bytes of the stream, framing included. */
};

struct nettrace_trace {
    int64_t sync_time, sync_ticks; /* One moment, in event time and on the stream's clock. */
    int64_t frequency;
    uint32_t pointer_size, pid, processors;
};

enum nettrace_framing { NETTRACE_WHOLE, NETTRACE_SHORT, NETTRACE_BROKEN };

/* Finds the object at the start of `data`, which lies at `offset` in its stream. When more bytes are needed,
 * out->extent says how many it takes to get further. */
enum nettrace_framing nettrace_frame(uint64_t offset, const uint8_t *data, size_t size, size_t max_body,
                                     struct nettrace_object *out, struct error *err);
/* Where in `data` a block may begin, for going on after damage; `size` if nowhere. */
size_t nettrace_find_block(const uint8_t *data, size_t size);

bool nettrace_read_trace(const struct nettrace_object *object, struct nettrace_trace *out, struct error *err);
/* The start of a Trace object, which every version has alike: its clock and pointer size. */
bool nettrace_take_clock(struct cursor *cur, struct nettrace_trace *out, struct error *err);
int64_t nettrace_ticks_to_nanoseconds(int64_t ticks, int64_t frequency);

/* Clamped, so that the order of any two times is that of their ticks. */
static inline int64_t nettrace_time(const struct nettrace_trace *trace, uint64_t ticks)
{
    int64_t elapsed = time_add((int64_t)LESSER(ticks, INT64_MAX), -GREATER(trace->sync_ticks, -INT64_MAX));
    if (trace->frequency != SECOND)
        elapsed = nettrace_ticks_to_nanoseconds(elapsed, trace->frequency);
    return time_add(trace->sync_time, elapsed);
}

struct nettrace_writer {
    struct byte_sink *sink;
    uint64_t offset;
};

/* The file keeps whole milliseconds of sync_time. */
bool nettrace_write_trace(struct nettrace_writer *writer, const struct nettrace_trace *trace, struct error *err);
bool nettrace_write_block(struct nettrace_writer *writer, enum nettrace_kind kind, const void *body, size_t size,
                          struct error *err);
bool nettrace_write_end(struct nettrace_writer *writer, struct error *err);
