/* scalar.h: turns the bytes of one located element into a value. */
#pragma once
#include "base/cursor.h"
#include "event/value.h"

static inline uint64_t load_unsigned(const uint8_t *at, size_t size)
{
    return size == 4 ? load_u32(at) : size == 8 ? load_u64(at) : size == 2 ? load_u16(at) : *at;
}

static inline int64_t load_signed(const uint8_t *at, size_t size)
{
    return size == 4   ? (int32_t)load_u32(at)
           : size == 8 ? (int64_t)load_u64(at)
           : size == 2 ? (int16_t)load_u16(at)
                       : (int8_t)*at;
}

/* The bytes before the first NUL unit, or all whole units when there is none. */
static inline size_t utf16_size_to_nul(const uint8_t *at, size_t size)
{
    /* Four units at a time. Of the bits in `zeros` only the lowest is exact, and it is the one wanted. */
    const uint64_t ones = UINT64_C(0x0001000100010001), tops = ones << 15;
    size_t done = 0;
    for (; done + 8 <= size; done += 8) {
        uint64_t zeros = (load_u64(at + done) - ones) & ~load_u64(at + done) & tops;
        if (zeros)
            return done + (size_t)__builtin_ctzll(zeros) / 16 * 2;
    }
    while (done + 2 <= size && load_u16(at + done))
        done += 2;
    return done;
}

/* For any type but structs and variants; `size` suits the type. These fail only when out of memory. */
bool scalar_read(enum field_type type, const uint8_t *at, size_t size, struct buffer *scratch, struct value *out);
bool scalar_from_utf8(const uint8_t *at, size_t size, struct buffer *scratch, struct value *out);
bool scalar_from_bits(uint64_t bits, struct buffer *scratch, struct value *out);

/* The quick way to the commonest kind of field: one integer at a known offset. False for any other; value.h reads
 * those. */
static inline bool scalar_plain_integer(const struct field *field, const uint8_t *payload, uint32_t size, int64_t *out)
{
    if (field->type > FIELD_UINT || !field->offset_is_known || field->place > PLACE_OFFSET ||
        field->count.kind != EXTENT_NONE || (uint64_t)field->offset + field->size > size)
        return false;
    const uint8_t *at = payload + field->offset;
    *out = field->type == FIELD_INT ? load_signed(at, field->size) : (int64_t)load_unsigned(at, field->size);
    return field->type == FIELD_INT || *out >= 0;
}
