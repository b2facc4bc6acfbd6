#include "format/etl/record.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/timestamp.h"

#define NANOSECONDS INT64_C(1000000000)

enum extended_type {
    EXTENDED_RELATED_ACTIVITY = 1,
    EXTENDED_STACK32 = 5,
    EXTENDED_STACK64 = 6,
    EXTENDED_EVENT_SCHEMA = 11,
    EXTENDED_PROVIDER_TRAITS = 12,
    EXTENDED_STACK_KEY32 = 17,
    EXTENDED_STACK_KEY64 = 18,
};

/* In whole 100 ns units, so that a time is the one that Windows itself gives. */
static int64_t ticks_to_nanoseconds(uint64_t ticks, uint64_t frequency)
{
    uint64_t seconds = ticks / frequency, rest = ticks % frequency;
    if (seconds >= INT64_MAX / NANOSECONDS)
        return INT64_MAX;
    return (int64_t)(seconds * NANOSECONDS + rest * (NANOSECONDS / 100) / frequency * 100);
}

int64_t etl_clock_time(const struct etl_clock *clock, int64_t raw)
{
    uint64_t frequency = (uint64_t)clock->frequency;
    if (raw >= clock->raw_origin)
        return time_add(clock->time_origin,
                        ticks_to_nanoseconds((uint64_t)raw - (uint64_t)clock->raw_origin, frequency));
    return time_add(clock->time_origin, -ticks_to_nanoseconds((uint64_t)clock->raw_origin - (uint64_t)raw, frequency));
}

void etl_record_extend(struct etl_record *record, uint16_t type, const void *data, size_t size)
{
    const size_t match_id_size = 8;
    struct etl_bytes bytes = {data, size};
    if (type == EXTENDED_RELATED_ACTIVITY && size >= sizeof record->related) {
        memcpy(&record->related, data, sizeof record->related);
    } else if ((type == EXTENDED_STACK32 || type == EXTENDED_STACK64) && size > match_id_size) {
        record->stack = (struct etl_bytes){bytes.data + match_id_size, size - match_id_size};
        record->frame_size = type == EXTENDED_STACK32 ? 4 : 8;
    } else if ((type == EXTENDED_STACK_KEY32 || type == EXTENDED_STACK_KEY64) && size >= match_id_size + 8) {
        record->frame_size = type == EXTENDED_STACK_KEY32 ? 4 : 8;
        memcpy(&record->stack_key, bytes.data + match_id_size, record->frame_size);
    } else if (type == EXTENDED_EVENT_SCHEMA) {
        record->description = bytes;
    } else if (type == EXTENDED_PROVIDER_TRAITS) {
        record->traits = bytes;
    }
}

size_t etl_copy_frames(struct etl_bytes stack, size_t frame_size, uint64_t *frames, size_t capacity)
{
    size_t count = LESSER(stack.size / frame_size, capacity);
    for (size_t i = 0; i < count; i++)
        frames[i] = frame_size == 4 ? load_u32(stack.data + 4 * i) : load_u64(stack.data + 8 * i);
    return count;
}
