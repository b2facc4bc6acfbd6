/* record_layout.h: records as they lie in a file's buffers. */
#pragma once
#include "format/etl/record.h"

/* Reads the record at `data` and returns the distance to the next, at most `size`; 0 when it is not a whole record.
 * `clock` and `cpu` are left for the caller. A record with no time of its own gets `previous_time`. */
size_t etl_parse_record(const uint8_t *data, size_t size, int64_t previous_time, struct etl_record *out);
