#include "format/nettrace/records.h"
#include "base/array.h"

#define BLOCK_HEADER_SIZE 20
#define BLOCK_IS_COMPRESSED 1
#define PLAIN_IS_SORTED 0x80000000u

/* What a compressed header spells out. The rest is as in the record before. */
enum {
    HAS_TYPE = 0x01,
    HAS_CAPTURE = 0x02,
    HAS_THREAD = 0x04,
    HAS_STACK = 0x08,
    HAS_ACTIVITY = 0x10,
    HAS_RELATED = 0x20,
    IS_SORTED = 0x40,
    HAS_SIZE = 0x80,
};

struct nettrace_records nettrace_records_over(const uint8_t *body, size_t size)
{
    struct nettrace_records records = {.rest = cursor_over(body, size)};
    size_t header_size = cursor_u16(&records.rest);
    records.is_compressed = cursor_u16(&records.rest) & BLOCK_IS_COMPRESSED;
    cursor_take(&records.rest, header_size < BLOCK_HEADER_SIZE ? SIZE_MAX : header_size - 4);
    return records;
}

static void take_compressed(struct cursor *cur, bool has_labels, struct nettrace_record *record)
{
    uint8_t flags = *cur->at++;
    if (flags & HAS_TYPE)
        record->type = (uint32_t)nettrace_take_varint(cur);
    if (flags & HAS_CAPTURE) {
        record->sequence += (uint32_t)nettrace_take_varint(cur);
        record->capture_thread = nettrace_take_varint(cur);
        record->processor = (uint32_t)nettrace_take_varint(cur);
    }
    record->sequence += record->type != 0;
    if (flags & HAS_THREAD)
        record->thread = nettrace_take_varint(cur);
    if (flags & HAS_STACK)
        record->stack = (uint32_t)nettrace_take_varint(cur);
    record->ticks += nettrace_take_varint(cur);
    if (flags & HAS_ACTIVITY && has_labels)
        record->labels = (uint32_t)nettrace_take_varint(cur);
    else if (flags & HAS_ACTIVITY)
        nettrace_take_guid(cur, &record->activity);
    if (flags & HAS_RELATED && !has_labels)
        nettrace_take_guid(cur, &record->related);
    record->is_sorted = flags & IS_SORTED;
    if (flags & HAS_SIZE)
        record->payload_size = (uint32_t)nettrace_take_varint(cur);
    record->payload = cursor_take(cur, record->payload_size);
}

static void take_plain(struct cursor *cur, bool has_labels, struct nettrace_record *record)
{
    cursor_u32(cur); /* The record's size, which its payload's implies. */
    uint32_t type = cursor_u32(cur);
    record->type = type & ~PLAIN_IS_SORTED;
    record->is_sorted = type & PLAIN_IS_SORTED;
    record->sequence = cursor_u32(cur);
    record->thread = cursor_u64(cur);
    record->capture_thread = cursor_u64(cur);
    record->processor = cursor_u32(cur);
    record->stack = cursor_u32(cur);
    record->ticks = cursor_u64(cur);
    if (has_labels) {
        record->labels = cursor_u32(cur);
    } else {
        nettrace_take_guid(cur, &record->activity);
        nettrace_take_guid(cur, &record->related);
    }
    record->payload_size = cursor_u32(cur);
    record->payload = cursor_take(cur, record->payload_size);
    if (!has_labels)
        cursor_take(cur, LESSER((4 - record->payload_size % 4) % 4, cursor_left(cur)));
}

bool nettrace_records_next(struct nettrace_records *records)
{
    if (cursor_left(&records->rest) == 0)
        return false;
    if (records->is_compressed)
        take_compressed(&records->rest, records->has_labels, &records->current);
    else
        take_plain(&records->rest, records->has_labels, &records->current);
    return !records->rest.failed;
}

static inline uint8_t *put_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at = (uint8_t)value;
    return at + 1;
}

static inline uint8_t *put_guid(uint8_t *at, struct guid guid)
{
    memcpy(at, &guid, sizeof guid);
    return at + sizeof guid;
}

static inline uint8_t *put_numbering(uint8_t *at, uint8_t *flags, struct nettrace_record *state,
                                     const struct nettrace_record *record)
{
    if (record->type != state->type) {
        *flags |= HAS_TYPE;
        at = put_varint(at, state->type = record->type);
    }
    uint32_t skipped = record->sequence - state->sequence - (record->type != 0);
    state->sequence = record->sequence;
    if (skipped || record->capture_thread != state->capture_thread || record->processor != state->processor) {
        *flags |= HAS_CAPTURE;
        at = put_varint(at, skipped);
        at = put_varint(at, state->capture_thread = record->capture_thread);
        at = put_varint(at, state->processor = record->processor);
    }
    return at;
}

/* Writes what differs from `state`, and brings that up to date. */
static uint8_t *put_header(uint8_t *start, struct nettrace_record *state, const struct nettrace_record *record)
{
    uint8_t flags = record->is_sorted ? IS_SORTED : 0;
    uint8_t *at = put_numbering(start + 1, &flags, state, record);
    if (record->thread != state->thread) {
        flags |= HAS_THREAD;
        at = put_varint(at, state->thread = record->thread);
    }
    if (record->stack != state->stack) {
        flags |= HAS_STACK;
        at = put_varint(at, state->stack = record->stack);
    }
    at = put_varint(at, record->ticks - state->ticks);
    state->ticks = record->ticks;
    if (memcmp(&record->activity, &state->activity, sizeof(struct guid)) != 0) {
        flags |= HAS_ACTIVITY;
        at = put_guid(at, state->activity = record->activity);
    }
    if (memcmp(&record->related, &state->related, sizeof(struct guid)) != 0) {
        flags |= HAS_RELATED;
        at = put_guid(at, state->related = record->related);
    }
    if (record->payload_size != state->payload_size) {
        flags |= HAS_SIZE;
        at = put_varint(at, state->payload_size = record->payload_size);
    }
    *start = flags;
    return at;
}

void nettrace_block_add(struct nettrace_block *block, const struct nettrace_record *record)
{
    uint8_t *at = buffer_reserve(&block->body, NETTRACE_RECORD_OVERHEAD + (size_t)record->payload_size);
    if (!at)
        return;
    if (block->count++ == 0) {
        store_u16(at, BLOCK_HEADER_SIZE);
        store_u16(at + 2, BLOCK_IS_COMPRESSED);
        at += BLOCK_HEADER_SIZE;
        block->first_ticks = block->last_ticks = record->ticks;
    }
    block->first_ticks = LESSER(block->first_ticks, record->ticks);
    block->last_ticks = GREATER(block->last_ticks, record->ticks);
    store_u64(block->body.data + 4, block->first_ticks);
    store_u64(block->body.data + 12, block->last_ticks);

    at = put_header(at, &block->previous, record);
    if (record->payload_size)
        memcpy(at, record->payload, record->payload_size);
    block->body.size = (size_t)(at - block->body.data) + record->payload_size;
}

void nettrace_block_clear(struct nettrace_block *block)
{
    buffer_clear(&block->body);
    *block = (struct nettrace_block){.body = block->body};
}
