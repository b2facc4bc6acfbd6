/* copying.h: bytes that go from a source to a sink unread. */
#pragma once
#include "format/reader.h"

bool copy_bytes(struct byte_source *source, uint64_t offset, uint64_t size, struct byte_sink *sink, struct error *err);
bool fill_bytes(uint8_t value, uint64_t size, struct byte_sink *sink, struct error *err);
/* Replaces the content of `out`. */
bool load_bytes(struct byte_source *source, uint64_t offset, size_t size, struct buffer *out, struct error *err);
