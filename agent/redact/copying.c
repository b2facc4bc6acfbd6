#include "redact/copying.h"
#include "base/array.h"

#define CHUNK_SIZE 65536

bool copy_bytes(struct byte_source *source, uint64_t offset, uint64_t size, struct byte_sink *sink, struct error *err)
{
    uint8_t chunk[CHUNK_SIZE];
    for (size_t step; (step = (size_t)LESSER(size, sizeof chunk)) > 0; size -= step, offset += step)
        if (!source->read_at(source, offset, chunk, step, err) || !sink->write(sink, chunk, step, err))
            return false;
    return true;
}

bool fill_bytes(uint8_t value, uint64_t size, struct byte_sink *sink, struct error *err)
{
    uint8_t chunk[CHUNK_SIZE];
    memset(chunk, value, (size_t)LESSER(size, sizeof chunk));
    for (size_t step; (step = (size_t)LESSER(size, sizeof chunk)) > 0; size -= step)
        if (!sink->write(sink, chunk, step, err))
            return false;
    return true;
}

bool load_bytes(struct byte_source *source, uint64_t offset, size_t size, struct buffer *out, struct error *err)
{
    buffer_clear(out);
    if (!buffer_reserve(out, size))
        return error_no_memory(err);
    out->size = size;
    return size == 0 || source->read_at(source, offset, out->data, size, err);
}
