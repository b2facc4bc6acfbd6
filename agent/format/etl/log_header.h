/* log_header.h: the headers of an .etl file and of its buffers. */
#pragma once
#include "format/etl/record.h"

#define ETL_BUFFER_HEADER_SIZE 72
#define ETL_MAX_BUFFER_SIZE (16u << 20)
#define ETL_MAX_EXPANSION 1024 /* Times the compressed size. Real buffers reach about 20. */

enum etl_buffer_flag {
    ETL_BUFFER_FLUSH_MARKER = 0x01,
    ETL_BUFFER_EVENTS_LOST = 0x02,
    ETL_BUFFER_BUFFER_LOST = 0x04,
    ETL_BUFFER_WIDE_CPU = 0x20,
    ETL_BUFFER_COMPRESSED = 0x40,
};

enum etl_log_mode {
    ETL_MODE_CIRCULAR = 0x2,
    ETL_MODE_BUFFERING = 0x400,
    ETL_MODE_SIZE_IN_KB = 0x2000,
    ETL_MODE_SYSTEM_LOGGER = 0x02000000,
    ETL_MODE_COMPRESSED = 0x04000000,
};

struct etl_buffer_header {
    uint32_t size; /* In the file. */
    uint32_t used; /* Once expanded. Both count the header. */
    int64_t raw_flush_time;
    uint64_t sequence;
    uint16_t cpu, flags;
};

struct etl_log_header {
    uint32_t buffer_size, mode, buffers_written, events_lost, buffers_lost;
    uint64_t max_size; /* Bytes, or 0 for no limit. */
    int64_t boot_time;
    bool is_finalised;
    struct etl_clock clock;
};

/* Reads ETL_BUFFER_HEADER_SIZE bytes. Returns NULL, or what is wrong with them. */
const char *etl_read_buffer_header(const uint8_t *data, struct etl_buffer_header *out);
/* Takes a file's first READER_HEAD_SIZE bytes, or all of a shorter one. Returns NULL, or what is wrong with them. */
const char *etl_read_log_header(const uint8_t *head, size_t size, struct etl_log_header *out);
