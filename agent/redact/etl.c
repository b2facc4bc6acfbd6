#include "base/array.h"
#include "base/cursor.h"
#include "format/etl/kernel_layouts.h"
#include "format/etl/manifest_chunks.h"
#include "format/etl/record_layout.h"
#include "redact/copying.h"
#include "redact/logs.h"
#include "redact/payload.h"
#include <stdlib.h>

#define UNUSED 0xFF  /* As ETW fills a buffer. */
#define GARBLED 0xEE /* As no buffer or record begins. */
#define BUFFER_SAVED_AT 0x04
#define BUFFER_USED_AT 0x30
#define BUFFER_FLAGS_AT 0x34
#define LOG_MODE_AT 64 /* In the first record. */
#define EVENT_HEADER_SIZE 80
#define ITEM_HEADER_SIZE 8
#define ITEM_SID 2

struct job {
    struct cleaner *cleaner;
    struct etl_trace *trace;
    const struct etl_log *log;
    struct byte_sink *sink;
    struct etl_buffer buffer;
    struct buffer packed;
    uint64_t written;
};

/* etl_parse_record has checked the items. */
static void clean_extended_items(struct cleaner *cleaner, uint8_t *record)
{
    bool has_items = (record[2] == 0x12 || record[2] == 0x13) && record[3] == 0xC0 && record[4] & 1;
    for (uint8_t *item = record + EVENT_HEADER_SIZE; has_items; item += load_u16(item)) {
        if (load_u16(item + 2) == ITEM_SID)
            clean_sid(cleaner, item + ITEM_HEADER_SIZE, load_u16(item + 6));
        has_items = item[4] & 1;
    }
}

/* What describes other events or holds their stacks. */
static bool is_description(const struct etl_record *record)
{
    const struct etl_kernel_class *class =
        record->kind == ETL_RECORD_CLASSIC ? etl_find_kernel_class(&record->provider) : NULL;
    const struct etl_kernel_layout *layout =
        class ? etl_find_kernel_layout(class, record->opcode, record->version) : NULL;
    return etl_is_manifest_chunk(record) || etl_is_runtime_stack(record) ||
           (layout && layout->lesson == LESSON_EVENT_INFO);
}

static void clean_record(struct job *job, const struct etl_record *record, const struct event *event, uint8_t *start,
                         size_t step)
{
    uint8_t *payload = start + (record->payload.data - start), *end = payload + record->payload.size;
    if (!is_description(record))
        clean_payload(job->cleaner, event->schema, payload, record->payload.size, record->pointer_size);
    clean_extended_items(job->cleaner, start);
    if (start[2] == 0x0D && start[3] == 0xC0) /* The room of an event whose writer failed. */
        end = start + 4;
    memset(end, 0, (size_t)(start + step - end));
}

/* Those of other processes than the targets are taken out. */
static bool clean_records(struct job *job, struct error *err)
{
    struct buffer *records = &job->buffer.records;
    struct etl_record record = {.raw_time = job->log->header.clock.raw_origin};
    size_t at = 0, kept = 0;
    for (size_t step; (step = etl_parse_record(records->data + at, records->size - at, record.raw_time, &record));
         at += step) {
        record.clock = &job->log->header.clock;
        const struct event *event = etl_decode(job->trace->decoder, &record, err);
        if (!event)
            return false;
        if (!etl_scope_keeps(&job->trace->scope, &record, event)) {
            job->cleaner->of_others++;
            continue;
        }
        clean_record(job, &record, event, records->data + at, step);
        memmove(records->data + kept, records->data + at, step);
        kept += step;
    }
    if (!bytes_are_all(records->data + at, records->size - at, UNUSED))
        memset(records->data + at, GARBLED, records->size - at);
    if (kept < at)
        memmove(records->data + kept, records->data + at, records->size - at);
    records->size -= at - kept;
    return true;
}

/* Windows reads a file that is not compressed in steps of one size. */
static bool write_buffer(struct job *job, uint64_t offset, struct error *err)
{
    const struct etl_log *log = job->log;
    const struct etl_buffer_header *header = &job->buffer.header;
    struct buffer *records = &job->buffer.records;
    bool expands = log->header.mode & ETL_MODE_COMPRESSED || header->flags & ETL_BUFFER_COMPRESSED;
    uint32_t size = expands ? GREATER(log->header.buffer_size, header->used) : header->size;
    if ((job->written += size) / ETL_MAX_EXPANSION > GREATER(log->source->size, ETL_MAX_BUFFER_SIZE / 256))
        return error_set(err, CAUSE_DAMAGED, "it expands past the limit of %d times", ETL_MAX_EXPANSION);
    uint8_t head[ETL_BUFFER_HEADER_SIZE];
    if (!log->source->read_at(log->source, offset, head, sizeof head, err) || !clean_records(job, err))
        return false;
    uint32_t used = (uint32_t)(sizeof head + records->size);
    if (used != header->used) {
        store_u32(head + BUFFER_USED_AT, used);
        store_u32(head + BUFFER_SAVED_AT, used);
    }
    store_u32(head, size);
    head[BUFFER_FLAGS_AT] &= (uint8_t)~ETL_BUFFER_COMPRESSED;
    if (offset == 0 && records->size >= LOG_MODE_AT + sizeof(uint32_t))
        store_u32(records->data + LOG_MODE_AT, log->header.mode & ~(uint32_t)ETL_MODE_COMPRESSED);
    return job->sink->write(job->sink, head, sizeof head, err) &&
           job->sink->write(job->sink, records->data, records->size, err) &&
           fill_bytes(UNUSED, size - used, job->sink, err);
}

/* A slot that was never written, or a damaged stretch. Moves *offset past it. */
static bool write_gap(struct job *job, uint64_t *offset, uint64_t next_sound, struct error *err)
{
    const struct etl_log *log = job->log;
    uint32_t slot = log->header.buffer_size;
    bool is_compressed = log->header.mode & ETL_MODE_COMPRESSED;
    uint64_t size = is_compressed ? next_sound - *offset : LESSER(slot - *offset % slot, next_sound - *offset);
    if (!load_bytes(log->source, *offset, (size_t)LESSER(size, 2 * ETL_BUFFER_HEADER_SIZE), &job->packed, err))
        return false;
    const struct buffer *start = &job->packed;
    bool is_blank = !is_compressed &&
                    (bytes_are_all(start->data, start->size, 0) || bytes_are_all(start->data, start->size, UNUSED));
    *offset += size;
    job->written += is_compressed ? slot : size;
    return fill_bytes(is_blank ? *start->data : GARBLED, is_compressed ? slot : size, job->sink, err);
}

static int compare_offsets(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;
    return *a < *b ? -1 : *a > *b;
}

/* `sound` has the offsets of the buffers that hold records, rising, and then the file's size. */
static bool write_buffers(struct job *job, const uint64_t *sound, struct error *err)
{
    for (uint64_t offset = 0; offset < job->log->source->size;) {
        bool is_sound = offset == *sound;
        sound += is_sound;
        struct error fault;
        bool is_loaded = etl_log_load(job->log, offset, &job->packed, &job->buffer, &fault);
        if (!is_loaded && (is_sound || fault.cause != CAUSE_DAMAGED))
            return error_set(err, fault.cause, "%s", fault.message);
        if (is_loaded && job->buffer.header.size <= *sound - offset) {
            if (!write_buffer(job, offset, err))
                return false;
            offset += job->buffer.header.size;
        } else if (is_sound) {
            return error_set(err, CAUSE_TOO_NEW, "its buffers overlap");
        } else if (!write_gap(job, &offset, *sound, err)) {
            return false;
        }
    }
    return true;
}

/* It reads the trace to its end, so only the first call has work to do. */
static bool find_targets(struct etl_trace *trace, struct error *err)
{
    const struct event *event;
    enum read_result result = READ_END;
    while (trace->scope.is_given && (result = etl_trace_next(trace, &event, err)) == READ_EVENT)
        if (!etl_scope_learn(&trace->scope, event))
            return error_no_memory(err);
    return result == READ_END;
}

bool clean_etl(struct cleaner *cleaner, struct etl_trace *trace, const struct etl_log *log, struct byte_sink *sink,
               struct error *err)
{
    if (!find_targets(trace, err))
        return false;
    uint64_t *sound = malloc((log->buffer_count + 1) * sizeof *sound);
    if (!sound)
        return error_no_memory(err);
    for (size_t i = 0; i < log->buffer_count; i++)
        sound[i] = log->buffers[i].offset;
    qsort(sound, log->buffer_count, sizeof *sound, compare_offsets);
    sound[log->buffer_count] = log->source->size;
    struct job job = {.cleaner = cleaner, .trace = trace, .log = log, .sink = sink};
    bool ok = write_buffers(&job, sound, err);
    buffer_free(&job.buffer.records);
    buffer_free(&job.packed);
    free(sound);
    return ok;
}
