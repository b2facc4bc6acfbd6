#include "ring/layout.h"
#include "base/cursor.h"
#include <xxhash.h>

#define MAGIC "FLRCRING"
#define MAGIC_SIZE 8
#define CHECKSUM_SIZE 8
#define CAPACITY_UNIT ((uint64_t)RING_SEGMENTS * FRAME_ALIGNMENT)
#define FRAME_SIZE_AT 56

uint64_t ring_capacity_for(uint64_t file_size)
{
    return file_size < RING_HEADER_SPACE ? 0 : (file_size - RING_HEADER_SPACE) / CAPACITY_UNIT * CAPACITY_UNIT;
}

static uint64_t header_checksum(const uint8_t *bytes)
{
    return XXH3_64bits(bytes, RING_HEADER_SIZE - CHECKSUM_SIZE);
}

void ring_header_encode(const struct ring_header *header, uint8_t out[RING_HEADER_SIZE])
{
    memcpy(out, MAGIC, MAGIC_SIZE);
    store_u32(out + 8, RING_FORMAT);
    store_u32(out + 12, 0);
    store_u64(out + 16, header->capacity);
    store_u64(out + 24, header->salt);
    store_u64(out + 32, (uint64_t)header->started);
    store_u64(out + 40, header_checksum(out));
}

bool ring_header_decode(const uint8_t bytes[RING_HEADER_SIZE], struct ring_header *out, struct error *err)
{
    if (load_u64(bytes) == 0)
        return error_set(err, CAUSE_MISSING, "it was never written to");
    if (memcmp(bytes, MAGIC, MAGIC_SIZE) != 0)
        return error_set(err, CAUSE_DAMAGED, "offset 0: it is not a flightrec ring");
    uint32_t format = load_u32(bytes + 8);
    if (format > RING_FORMAT)
        return error_set(err, CAUSE_TOO_NEW,
                         "it is in format %u and this release knows format %d, so it is left as it is; "
                         "run a newer flightrec, or move the file away",
                         (unsigned)format, RING_FORMAT);
    *out = (struct ring_header){load_u64(bytes + 16), load_u64(bytes + 24), (int64_t)load_u64(bytes + 32)};
    if (load_u64(bytes + 40) != header_checksum(bytes) || out->capacity == 0 || out->capacity % CAPACITY_UNIT != 0)
        return error_set(err, CAUSE_DAMAGED, "offset 0: its header is damaged");
    return true;
}

size_t frame_length(uint32_t data_size)
{
    return FRAME_HEADER_SIZE + ((size_t)data_size + FRAME_ALIGNMENT - 1) / FRAME_ALIGNMENT * FRAME_ALIGNMENT;
}

void frame_encode(const struct frame *frame, uint8_t out[FRAME_HEADER_SIZE])
{
    store_u64(out, 0);
    store_u64(out + FRAME_POSITION_AT, frame->position);
    store_u64(out + 16, frame->chunk.sequence);
    store_u64(out + 24, frame->events_before);
    store_u64(out + 32, (uint64_t)frame->evicted_until);
    store_u64(out + 40, (uint64_t)frame->chunk.first);
    store_u64(out + 48, (uint64_t)frame->chunk.last);
    store_u32(out + FRAME_SIZE_AT, frame->chunk.size);
    store_u32(out + 60, frame->chunk.events);
    store_u32(out + 64, frame->chunk.stream);
    store_u16(out + 68, frame->chunk.kind);
    store_u16(out + 70, frame->chunk.tag);
}

struct frame frame_decode(const uint8_t bytes[FRAME_HEADER_SIZE])
{
    return (struct frame){
        .position = load_u64(bytes + FRAME_POSITION_AT),
        .chunk.sequence = load_u64(bytes + 16),
        .events_before = load_u64(bytes + 24),
        .evicted_until = (int64_t)load_u64(bytes + 32),
        .chunk.first = (int64_t)load_u64(bytes + 40),
        .chunk.last = (int64_t)load_u64(bytes + 48),
        .chunk.size = load_u32(bytes + FRAME_SIZE_AT),
        .chunk.events = load_u32(bytes + 60),
        .chunk.stream = load_u32(bytes + 64),
        .chunk.kind = load_u16(bytes + 68),
        .chunk.tag = load_u16(bytes + 70),
    };
}

static uint64_t frame_checksum(const uint8_t *bytes, uint64_t salt)
{
    size_t size = (size_t)FRAME_HEADER_SIZE + load_u32(bytes + FRAME_SIZE_AT);
    return XXH3_64bits_withSeed(bytes + CHECKSUM_SIZE, size - CHECKSUM_SIZE, salt);
}

void frame_set_checksum(uint8_t *bytes, uint64_t salt)
{
    store_u64(bytes, frame_checksum(bytes, salt));
}

bool frame_is_intact(const uint8_t *bytes, uint64_t salt)
{
    return load_u64(bytes) == frame_checksum(bytes, salt);
}
