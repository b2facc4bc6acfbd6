#include "format/etl/log_header.h"
#include "base/cursor.h"
#include "base/timestamp.h"
#include "format/formats.h"

#define SYSTEM_HEADER_SIZE 32
#define TIME_ZONE_SIZE 176
#define BUFFER_TYPE_EMPTY 6

enum clock_type { CLOCK_COUNTER = 1, CLOCK_SYSTEM_TIME = 2, CLOCK_CPU_CYCLES = 3 };

const char *etl_read_buffer_header(const uint8_t *data, struct etl_buffer_header *out)
{
    *out = (struct etl_buffer_header){
        .size = load_u32(data),
        .raw_flush_time = (int64_t)load_u64(data + 0x10),
        .sequence = load_u64(data + 0x18),
        .used = load_u32(data + 0x30),
        .flags = load_u16(data + 0x34),
    };
    out->cpu = out->flags & ETL_BUFFER_WIDE_CPU ? load_u16(data + 0x28) : data[0x28];
    if (load_u16(data + 0x36) == BUFFER_TYPE_EMPTY) { /* It only fills space, whatever else its header says. */
        out->used = ETL_BUFFER_HEADER_SIZE;
        out->flags &= (uint16_t)~ETL_BUFFER_COMPRESSED;
    }
    if (out->size < ETL_BUFFER_HEADER_SIZE || out->used < ETL_BUFFER_HEADER_SIZE)
        return "a buffer is smaller than its own header";
    if (out->size > ETL_MAX_BUFFER_SIZE || out->used > ETL_MAX_BUFFER_SIZE)
        return "a buffer is larger than the limit of 16 MB";
    if (!(out->flags & ETL_BUFFER_COMPRESSED))
        return out->used > out->size ? "a buffer claims more content than it has room for" : NULL;
    if (out->used - ETL_BUFFER_HEADER_SIZE > (uint64_t)(out->size - ETL_BUFFER_HEADER_SIZE) * ETL_MAX_EXPANSION)
        return "a compressed buffer expands past the limit of 1024 times";
    return NULL;
}

/* The first record is the kernel's group 0, opcode 0, in its 32-bit or its 64-bit form. */
bool etl_recognise(const uint8_t *head, size_t size)
{
    if (size < ETL_BUFFER_HEADER_SIZE + 8)
        return false;
    const uint8_t *record = head + ETL_BUFFER_HEADER_SIZE;
    return (record[2] == 1 || record[2] == 2) && record[3] == 0xC0 && record[6] == 0 && record[7] == 0;
}

static bool set_clock(uint32_t type, int64_t counter_frequency, uint32_t megahertz, struct etl_clock *clock)
{
    if (counter_frequency > 0)
        clock->counter_frequency = counter_frequency;
    if (type == CLOCK_SYSTEM_TIME) {
        clock->time_origin = timestamp_from_filetime(clock->raw_origin);
        clock->frequency = 10000000;
    } else if (type == CLOCK_CPU_CYCLES) {
        clock->frequency = (int64_t)megahertz * 1000000;
    } else {
        clock->frequency = counter_frequency; /* Old files leave the type 0. */
    }
    return type <= CLOCK_CPU_CYCLES && clock->frequency > 0 && clock->frequency <= ETL_MAX_FREQUENCY;
}

const char *etl_read_log_header(const uint8_t *head, size_t size, struct etl_log_header *out)
{
    if (!etl_recognise(head, size))
        return "it does not begin with the header of an .etl file";
    size_t pointer_size = head[ETL_BUFFER_HEADER_SIZE + 2] == 1 ? 4 : 8;
    struct cursor cur = cursor_over(head + ETL_BUFFER_HEADER_SIZE, size - ETL_BUFFER_HEADER_SIZE);
    const uint8_t *record = cursor_take(&cur, SYSTEM_HEADER_SIZE);
    const uint8_t *fields = cursor_take(&cur, 56 + 2 * pointer_size + TIME_ZONE_SIZE);
    const uint8_t *times = cursor_take(&cur, 32);
    if (cur.failed)
        return "the file ends inside its header";

    *out = (struct etl_log_header){
        .buffer_size = load_u32(fields),
        .is_finalised = load_u64(fields + 16) != 0,
        .mode = load_u32(fields + 32),
        .buffers_written = load_u32(fields + 36),
        .events_lost = load_u32(fields + 48),
        .boot_time = (int64_t)load_u64(times),
        .buffers_lost = load_u32(times + 28),
        .clock.raw_origin = (int64_t)load_u64(record + 16),
        .clock.time_origin = timestamp_from_filetime((int64_t)load_u64(times + 16)),
    };
    out->max_size = (uint64_t)load_u32(fields + 28) << (out->mode & ETL_MODE_SIZE_IN_KB ? 10 : 20);
    if (out->buffer_size < READER_HEAD_SIZE || out->buffer_size > ETL_MAX_BUFFER_SIZE)
        return "the header gives a buffer size outside the limits of 512 bytes and 16 MB";
    if (!set_clock(load_u32(times + 24), (int64_t)load_u64(times + 8), load_u32(fields + 52), &out->clock))
        return "the header describes no usable clock";
    return NULL;
}
