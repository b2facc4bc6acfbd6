/* records.h: the records of an event or metadata block, read and written. */
#pragma once
#include "base/buffer.h"
#include "base/cursor.h"
#include "base/guid.h"

/* The most that a block's and a record's header add to a payload. */
#define NETTRACE_RECORD_OVERHEAD 128

struct nettrace_record {
    uint32_t type; /* A metadata id; 0 in a metadata block. */
    uint32_t sequence, processor, stack, labels;
    uint64_t capture_thread; /* Who wrote and numbered it. */
    uint64_t thread;         /* Whom it is about. */
    uint64_t ticks;
    struct guid activity, related;
    bool is_sorted; /* Nothing later in the stream is older. */
    uint32_t payload_size;
    const uint8_t *payload;
};

static inline uint64_t nettrace_take_varint(struct cursor *cur)
{
    uint64_t value = 0;
    const uint8_t *at = cur->at;
    for (unsigned shift = 0; shift < 64 && at < cur->end; shift += 7) {
        uint8_t group = *at++;
        value |= (uint64_t)(group & 0x7F) << shift;
        if (group < 0x80) {
            cur->at = at;
            return value;
        }
    }
    cursor_take(cur, SIZE_MAX);
    return 0;
}

static inline void nettrace_take_guid(struct cursor *cur, struct guid *out)
{
    const uint8_t *bytes = cursor_take(cur, sizeof *out);
    if (bytes)
        memcpy(out, bytes, sizeof *out);
}

/* A position in a block. It may be copied, to come back to. */
struct nettrace_records {
    struct cursor rest; /* `failed` tells a damaged block from a finished one. */
    bool is_compressed;
    bool has_labels; /* Set it for version 6, where a list of labels stands in for the activity ids. */
    struct nettrace_record current;
};

struct nettrace_records nettrace_records_over(const uint8_t *body, size_t size);
bool nettrace_records_next(struct nettrace_records *records);

/* A block being written, always with compressed headers. A zeroed one is empty; check body.failed at the end. */
struct nettrace_block {
    struct buffer body;
    uint32_t count;
    uint64_t first_ticks, last_ticks;
    struct nettrace_record previous;
};

void nettrace_block_add(struct nettrace_block *block, const struct nettrace_record *record);
void nettrace_block_clear(struct nettrace_block *block);
