#include "format/tracedat/compression.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/units.h"
#include <zlib.h>
#include <zstd.h>

#define WORST_GROWTH 1024 /* What packing can add to data, beside a fraction of its size. */

bool compression_named(const char *name, enum compression *out)
{
    static const char *const names[] = {
        [COMPRESSION_NONE] = "none", [COMPRESSION_ZLIB] = "zlib", [COMPRESSION_ZSTD] = "zstd"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0) {
            *out = (enum compression)i;
            return true;
        }
    }
    return false;
}

static bool expands_exactly(const struct expander *expander, uint8_t *out, size_t size)
{
    const struct buffer *packed = &expander->packed;
    if (expander->method == COMPRESSION_ZSTD)
        return ZSTD_decompressDCtx(expander->zstd, out, size, packed->data, packed->size) == size;
    uLongf made = (uLongf)size;
    return expander->method == COMPRESSION_ZLIB && uncompress(out, &made, packed->data, (uLong)packed->size) == Z_OK &&
           made == size;
}

static bool make_room(struct expander *expander, size_t packed_size, size_t size, struct buffer *out)
{
    if (expander->method == COMPRESSION_ZSTD && !expander->zstd && !(expander->zstd = ZSTD_createDCtx()))
        return false;
    buffer_clear(&expander->packed);
    return buffer_reserve(&expander->packed, packed_size) && buffer_reserve(out, size);
}

bool expander_read(struct expander *expander, struct byte_source *source, uint64_t *offset, uint64_t end,
                   uint64_t limit, struct buffer *out, struct error *err)
{
    uint8_t header[PACKED_HEADER_SIZE];
    uint64_t start = *offset + sizeof header;
    buffer_clear(out);
    if (*offset > end || start > end)
        return error_set(err, CAUSE_DAMAGED, "a compressed block is cut short");
    if (!source->read_at(source, *offset, header, sizeof header, err))
        return false;
    size_t packed_size = load_u32(header), size = load_u32(header + 4);
    if (packed_size > end - start)
        return error_set(err, CAUSE_DAMAGED, "a compressed block is cut short");
    if (packed_size == 0 || packed_size > 2 * (uint64_t)size + WORST_GROWTH)
        return error_set(err, CAUSE_DAMAGED, "a compressed block has an impossible size");
    *offset = start + packed_size;
    if (size > limit)
        return error_set(err, CAUSE_DAMAGED, "a compressed block expands past the limit of %s", size_text(limit).text);
    if (!make_room(expander, packed_size, size, out))
        return error_no_memory(err);
    expander->packed.size = packed_size;
    if (!source->read_at(source, start, expander->packed.data, packed_size, err))
        return false;
    if (!expands_exactly(expander, out->data, size))
        return error_set(err, CAUSE_DAMAGED, "a compressed block does not expand");
    out->size = size;
    return true;
}

void expander_free(struct expander *expander)
{
    ZSTD_freeDCtx(expander->zstd);
    buffer_free(&expander->packed);
    *expander = (struct expander){0};
}
