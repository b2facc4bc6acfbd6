/* layout.h: the bytes of a ring file.
 * Chunks form one endless stream, and a position in it lies at `position % capacity` after the file's header. The
 * stream begins at `capacity`, so that no chunk has position 0 and unwritten space never looks like one.
 * Integers are little-endian, times are nanoseconds since 1970, and checksums are 64-bit XXH3.
 *   The header, written once: "FLRCRING"; u32 format; u32 zero; u64 capacity, a multiple of 8192; u64 salt;
 *     i64 when recording began; the checksum of those 40 bytes.
 *   A chunk, padded to 8 bytes: the checksum of the rest, seeded with the salt; u64 position; u64 sequence, from 1;
 *     u64 events before it; i64 newest time evicted; i64 oldest and newest event; u32 size of the data; u32 events;
 *     u32 stream; u16 kind (feed.h, compression.h); u16 tag, which each kind defines; the data.
 * Nothing is updated in place, so a crash can tear only the chunks being written. */
#pragma once
#include "ring/ring.h"

#define RING_FORMAT 2 /* 1 has no compressed chunks. */
#define RING_ENDING ".ring"
#define RING_KEPT_ENDING ".kept"
#define RING_HEADER_SPACE 4096
#define RING_HEADER_SIZE 48
#define RING_SEGMENTS 1024 /* History is evicted a segment at a time. */
#define FRAME_HEADER_SIZE 72
#define FRAME_POSITION_AT 8
#define FRAME_ALIGNMENT 8

struct ring_header {
    uint64_t capacity;
    uint64_t salt; /* Seeds the checksums, so that no payload can pass for a chunk. */
    int64_t started;
};

/* A chunk's header as it is stored. */
struct frame {
    struct ring_chunk chunk;
    uint64_t position;
    uint64_t events_before; /* In all earlier chunks, dropped ones too: it gives the size of a gap. */
    int64_t evicted_until;
};

uint64_t ring_capacity_for(uint64_t file_size);
void ring_header_encode(const struct ring_header *header, uint8_t out[RING_HEADER_SIZE]);
/* CAUSE_MISSING for a header that was never written, else CAUSE_TOO_NEW or CAUSE_DAMAGED. */
bool ring_header_decode(const uint8_t bytes[RING_HEADER_SIZE], struct ring_header *out, struct error *err);

/* With header and padding. */
size_t frame_length(uint32_t data_size);
void frame_encode(const struct frame *frame, uint8_t out[FRAME_HEADER_SIZE]);
struct frame frame_decode(const uint8_t bytes[FRAME_HEADER_SIZE]);
/* These two take a whole frame: its header and its data. */
void frame_set_checksum(uint8_t *bytes, uint64_t salt);
bool frame_is_intact(const uint8_t *bytes, uint64_t salt);
