#include "format/etl/log.h"
#include "base/array.h"
#include "format/etl/xpress.h"
#include <inttypes.h>
#include <stdlib.h>

bool etl_log_open(struct etl_log *log, struct byte_source *source, struct error *err)
{
    uint8_t head[READER_HEAD_SIZE];
    size_t size = (size_t)LESSER(source->size, sizeof head);
    *log = (struct etl_log){.source = source};
    if (!source->read_at(source, 0, head, size, err))
        return false;
    const char *fault = etl_read_log_header(head, size, &log->header);
    return !fault || error_set(err, CAUSE_DAMAGED, "%s", fault);
}

void etl_log_close(struct etl_log *log)
{
    free(log->buffers);
    *log = (struct etl_log){0};
}

static bool read_into(struct byte_source *source, uint64_t offset, size_t size, struct buffer *out, struct error *err)
{
    buffer_clear(out);
    if (!buffer_reserve(out, size))
        return error_no_memory(err);
    out->size = size;
    return source->read_at(source, offset, out->data, size, err);
}

static bool expand(const struct buffer *packed, size_t size, struct buffer *out, struct error *err)
{
    buffer_clear(out);
    if (!buffer_reserve(out, size))
        return error_no_memory(err);
    out->size = size;
    return xpress_expand(packed->data, packed->size, out->data, size) ||
           error_set(err, CAUSE_DAMAGED, "a compressed buffer does not expand");
}

bool etl_log_load(const struct etl_log *log, uint64_t offset, struct buffer *packed, struct etl_buffer *out,
                  struct error *err)
{
    struct byte_source *source = log->source;
    uint8_t bytes[ETL_BUFFER_HEADER_SIZE];
    uint64_t left = source->size - offset;
    out->header = (struct etl_buffer_header){0};
    if (left < sizeof bytes)
        return error_set(err, CAUSE_DAMAGED, "the file is cut short, inside the header of a buffer");
    if (!source->read_at(source, offset, bytes, sizeof bytes, err))
        return false;
    const struct etl_buffer_header *header = &out->header;
    const char *fault = etl_read_buffer_header(bytes, &out->header);
    if (fault)
        return error_set(err, CAUSE_DAMAGED, "%s", fault);
    if (header->size > left)
        return error_set(err, CAUSE_DAMAGED,
                         "the file is cut short: %" PRIu64 " bytes are left of a buffer of %" PRIu32, left,
                         header->size);

    offset += sizeof bytes;
    if (!(header->flags & ETL_BUFFER_COMPRESSED))
        return read_into(source, offset, header->used - sizeof bytes, &out->records, err);
    return read_into(source, offset, header->size - sizeof bytes, packed, err) &&
           expand(packed, header->used - sizeof bytes, &out->records, err);
}

bool etl_summarise_log(struct byte_source *source, struct etl_log_summary *out, struct error *err)
{
    struct etl_log log;
    struct reader notes = {0};
    bool ok = etl_log_open(&log, source, err) && etl_log_index(&log, &notes, err);
    *out = log.summary;
    string_list_free(&notes.warnings);
    etl_log_close(&log);
    return ok || error_wrap(err, "%s", source->name);
}
