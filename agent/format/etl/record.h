/* record.h: one ETW record, as a file holds it or as ProcessTrace delivers it. It borrows all that it points to. */
#pragma once
#include "event/event.h"

/* A constant GUID, from the five groups of its usual spelling. */
#define ETL_BYTE(value, index) (uint8_t)((uint64_t)(value) >> 8 * (index))
#define ETL_GUID(a, b, c, d, e)                                                                                        \
    {                                                                                                                  \
        {                                                                                                              \
            ETL_BYTE(a, 0), ETL_BYTE(a, 1), ETL_BYTE(a, 2), ETL_BYTE(a, 3), ETL_BYTE(b, 0), ETL_BYTE(b, 1),            \
                ETL_BYTE(c, 0), ETL_BYTE(c, 1), ETL_BYTE(d, 1), ETL_BYTE(d, 0), ETL_BYTE(e, 5), ETL_BYTE(e, 4),        \
                ETL_BYTE(e, 3), ETL_BYTE(e, 2), ETL_BYTE(e, 1), ETL_BYTE(e, 0)                                         \
        }                                                                                                              \
    }

#define ETL_MANIFEST_EVENT_ID 0xFFFE

/* A session's clock: one raw reading, what time it was then, and the rate. */
struct etl_clock {
    int64_t raw_origin;
    int64_t time_origin; /* Nanoseconds since 1970. */
    int64_t frequency;   /* Ticks a second, from 1 to ETL_MAX_FREQUENCY. */
    /* Of the performance counter, which times disk requests whatever the session's clock is. 0 when it is the same. */
    int64_t counter_frequency;
};
#define ETL_MAX_FREQUENCY INT64_C(100000000000)

/* Nanoseconds since 1970, clamped to what fits. */
int64_t etl_clock_time(const struct etl_clock *clock, int64_t raw);

enum etl_record_kind {
    ETL_RECORD_EVENT,   /* Of a manifest or TraceLogging provider: known by its id. */
    ETL_RECORD_CLASSIC, /* The kernel's or a MOF provider's (EVENT_HEADER_FLAG_CLASSIC_HEADER): known by its opcode. */
    ETL_RECORD_MESSAGE, /* WPP (EVENT_HEADER_FLAG_TRACE_MESSAGE): `id` is the message's number. */
};

struct etl_bytes {
    const uint8_t *data;
    size_t size;
};

/* Zero it, fill it from the EVENT_HEADER, then pass each extended item to etl_record_extend. */
struct etl_record {
    enum etl_record_kind kind;
    const struct etl_clock *clock;
    int64_t raw_time; /* Open a live trace with PROCESS_TRACE_MODE_RAW_TIMESTAMP: times in payloads are raw too. */
    struct guid provider, activity;
    uint32_t pid, tid, cpu; /* EVENT_NO_ID when absent, which is also ETW's way to say so. */
    uint16_t id, task;
    uint8_t version, channel, level, opcode;
    uint64_t keywords;
    uint8_t pointer_size; /* 4 with EVENT_HEADER_FLAG_32_BIT_HEADER, else 8. */
    bool is_text;         /* EVENT_HEADER_FLAG_STRING_ONLY */
    struct etl_bytes payload;
    const void *native; /* The EVENT_RECORD, for the decoder's callbacks. NULL for a file's record. */

    /* Set by etl_record_extend. */
    struct guid related;
    struct etl_bytes description, traits; /* TraceLogging's event and provider metadata. */
    struct etl_bytes stack;
    uint8_t frame_size;
    uint64_t stack_key; /* In place of `stack`, where the session caches stacks; else 0. */
};

/* Takes one EVENT_HEADER_EXTENDED_DATA_ITEM. Types that are not needed are ignored. */
void etl_record_extend(struct etl_record *record, uint16_t type, const void *data, size_t size);
/* Widens a stack's frames of 4 or 8 bytes, and returns how many there were room for. */
size_t etl_copy_frames(struct etl_bytes stack, size_t frame_size, uint64_t *frames, size_t capacity);
