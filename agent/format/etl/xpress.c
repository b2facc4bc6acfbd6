#include "format/etl/xpress.h"
#include "base/cursor.h"

#define SHORTEST_MATCH 3

/* A length grows through 3 bits, 4 bits, a byte, 16 bits and 32 bits. Two matches share the byte of their 4 bits. */
static uint64_t read_match_length(struct cursor *in, unsigned low_bits, int *spare_nibble)
{
    if (low_bits < 7)
        return low_bits + SHORTEST_MATCH;
    unsigned nibble;
    if (*spare_nibble >= 0) {
        nibble = (unsigned)*spare_nibble;
        *spare_nibble = -1;
    } else {
        uint8_t pair = cursor_u8(in);
        nibble = pair & 15u;
        *spare_nibble = pair >> 4;
    }
    if (nibble < 15)
        return nibble + 7 + SHORTEST_MATCH;
    unsigned byte = cursor_u8(in);
    if (byte < 255)
        return byte + 15 + 7 + SHORTEST_MATCH;
    uint64_t whole = cursor_u16(in);
    return (whole ? whole : cursor_u32(in)) + SHORTEST_MATCH;
}

static void copy_match(uint8_t *to, size_t distance, size_t length)
{
    const uint8_t *from = to - distance;
    if (distance >= length) {
        memcpy(to, from, length);
        return;
    }
    for (size_t i = 0; i < length; i++)
        to[i] = from[i];
}

bool xpress_expand(const uint8_t *packed, size_t packed_size, uint8_t *out, size_t size)
{
    struct cursor in = cursor_over(packed, packed_size);
    uint32_t flags = 0;
    unsigned flags_left = 0;
    int spare_nibble = -1;
    size_t done = 0;
    while (done < size && !in.failed) {
        if (flags_left == 0) {
            flags = cursor_u32(&in);
            flags_left = 32;
        }
        if (!(flags >> --flags_left & 1)) {
            out[done++] = cursor_u8(&in);
            continue;
        }
        unsigned match = cursor_u16(&in);
        size_t distance = (match >> 3) + 1;
        uint64_t length = read_match_length(&in, match & 7, &spare_nibble);
        if (distance > done || length > size - done)
            return false;
        copy_match(out + done, distance, (size_t)length);
        done += (size_t)length;
    }
    return !in.failed;
}
