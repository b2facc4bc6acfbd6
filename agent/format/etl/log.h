/* log.h: one .etl file: where its sound buffers are, and what it says of itself. */
#pragma once
#include "format/etl/log_header.h"
#include "format/etl/survey.h"

#define ETL_MAX_BUFFERS (1u << 22) /* In a file: 256 GB of 64 KB buffers. */

struct etl_buffer_place {
    uint64_t offset, sequence;
    int64_t raw_first; /* Its earliest record's time. */
};

struct etl_log {
    struct byte_source *source;
    struct etl_log_header header;
    struct etl_log_summary summary;
    struct etl_buffer_place *buffers; /* Those that hold records, earliest first. */
    size_t buffer_count, buffer_capacity;
    uint32_t cpu_count; /* Of those that have a buffer. */
    bool has_stack_walks, has_runtime_stacks;
};

/* A buffer's records, expanded. A zeroed one is ready to load into, and can be loaded into again. */
struct etl_buffer {
    struct etl_buffer_header header;
    struct buffer records;
};

/* Reads the header. A file without a usable one fails with CAUSE_DAMAGED. */
bool etl_log_open(struct etl_log *log, struct byte_source *source, struct error *err);
/* Walks the whole file once. Damage and other warnings go to `notes`; only I/O errors and no memory fail. */
bool etl_log_index(struct etl_log *log, struct reader *notes, struct error *err);
void etl_log_close(struct etl_log *log);

/* `packed` is scratch space. Fails with CAUSE_DAMAGED and the bare cause when the buffer is not sound. */
bool etl_log_load(const struct etl_log *log, uint64_t offset, struct buffer *packed, struct etl_buffer *out,
                  struct error *err);
