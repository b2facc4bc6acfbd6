/* The first walk over a file. Neither the order of its buffers nor the count in its header can be relied on. */
#include "base/array.h"
#include "base/timestamp.h"
#include "format/etl/kernel_layouts.h"
#include "format/etl/log.h"
#include "format/etl/record_layout.h"
#include "format/etl/stack_walks.h"
#include <inttypes.h>
#include <stdlib.h>

#define SEARCH_WINDOW 65536

struct cpu_history {
    bool is_seen;
    int64_t raw_first;
};

struct walk {
    struct etl_log *log;
    struct reader *notes;
    struct etl_buffer buffer;
    struct buffer packed;
    struct cpu_history *cpus;
    size_t cpu_capacity;
    uint64_t held, flagged_losses, first_gap;
    uint64_t lowest_sequence;
    int64_t raw_last, raw_oldest_flush;
    bool is_damaged, has_flush_marker, has_kernel_events, flush_times_are_unsound;
};

static bool is_filled_with(const uint8_t *data, size_t size, uint8_t value)
{
    return size == 0 || (data[0] == value && memcmp(data, data + 1, size - 1) == 0);
}

static void note_damage(struct walk *walk, uint64_t offset, const char *cause)
{
    walk->is_damaged = true;
    reader_note_damage(walk->notes, walk->log->source, offset, "%s", cause);
}

static void note_class(struct walk *walk, const struct etl_record *record)
{
    walk->log->has_runtime_stacks |= etl_is_runtime_stack(record);
    if (record->kind != ETL_RECORD_CLASSIC)
        return;
    if (!walk->has_kernel_events && !etl_is_header_class(record)) {
        const struct etl_kernel_class *class = etl_find_kernel_class(&record->provider);
        walk->has_kernel_events = class && class->is_kernel_activity;
    }
    if (etl_is_stack_walk(record))
        walk->log->has_stack_walks = true;
}

/* Returns how many whole records the loaded buffer begins with. */
static uint64_t scan_records(struct walk *walk, uint64_t offset, int64_t *raw_first, int64_t *raw_last)
{
    const struct buffer *records = &walk->buffer.records;
    struct etl_record record = {.raw_time = walk->log->header.clock.raw_origin};
    uint64_t count = 0;
    size_t at = 0;
    for (size_t step; (step = etl_parse_record(records->data + at, records->size - at, record.raw_time, &record));
         at += step, count++) {
        *raw_first = LESSER(*raw_first, record.raw_time);
        *raw_last = GREATER(*raw_last, record.raw_time);
        note_class(walk, &record);
    }
    if (at < records->size && !(count && is_filled_with(records->data + at, records->size - at, 0xFF))) {
        walk->is_damaged = true;
        reader_note_damage(walk->notes, walk->log->source, offset,
                           "this buffer has a broken record at byte %zu; the rest of it is skipped",
                           at + ETL_BUFFER_HEADER_SIZE);
    }
    return count;
}

/* The first buffer is never overwritten, so it says nothing of how far back the others reach. */
static bool note_history(struct walk *walk, int64_t raw_first, int64_t raw_last)
{
    const struct etl_buffer_header *header = &walk->buffer.header;
    if (!ARRAY_RESERVE(walk->cpus, walk->cpu_capacity, (size_t)header->cpu + 1))
        return false;
    struct cpu_history *cpu = &walk->cpus[header->cpu];
    walk->log->cpu_count += !cpu->is_seen;
    *cpu = (struct cpu_history){true, cpu->is_seen ? LESSER(cpu->raw_first, raw_first) : raw_first};
    walk->lowest_sequence = LESSER(walk->lowest_sequence, header->sequence);
    walk->raw_oldest_flush = LESSER(walk->raw_oldest_flush, header->raw_flush_time);
    walk->flush_times_are_unsound |= header->raw_flush_time < raw_last;
    walk->has_flush_marker |= header->flags & ETL_BUFFER_FLUSH_MARKER;
    return true;
}

static bool add_buffer(struct walk *walk, uint64_t offset, struct error *err)
{
    struct etl_log *log = walk->log;
    int64_t raw_first = INT64_MAX, raw_last = INT64_MIN;
    uint64_t records = scan_records(walk, offset, &raw_first, &raw_last);
    walk->held++;
    if (walk->buffer.header.flags & (ETL_BUFFER_EVENTS_LOST | ETL_BUFFER_BUFFER_LOST))
        walk->flagged_losses++;
    if (records == 0)
        return true;
    if (!ARRAY_RESERVE(log->buffers, log->buffer_capacity, log->buffer_count + 1) ||
        (offset && !note_history(walk, raw_first, raw_last)))
        return error_no_memory(err);
    log->buffers[log->buffer_count++] = (struct etl_buffer_place){offset, walk->buffer.header.sequence, raw_first};
    log->summary.records += records;
    walk->raw_last = GREATER(walk->raw_last, raw_last);
    return true;
}

static bool could_be_buffer(const struct etl_log *log, const uint8_t *bytes, uint64_t left)
{
    struct etl_buffer_header header;
    return !etl_read_buffer_header(bytes, &header) && header.size <= left && header.flags & ETL_BUFFER_COMPRESSED &&
           header.flags < 0x100 && header.used <= log->header.buffer_size && header.size <= 2 * header.used;
}

/* Compressed buffers lie at any offset, so after a broken one the next is known only by its look. */
static bool search_for_buffer(struct walk *walk, uint64_t *offset, struct error *err)
{
    struct byte_source *source = walk->log->source;
    buffer_clear(&walk->packed);
    uint8_t *window = buffer_reserve(&walk->packed, SEARCH_WINDOW);
    if (!window)
        return error_no_memory(err);
    for (++*offset; source->size - *offset >= ETL_BUFFER_HEADER_SIZE;) {
        size_t size = (size_t)LESSER(source->size - *offset, SEARCH_WINDOW);
        if (!source->read_at(source, *offset, window, size, err))
            return false;
        for (size_t i = 0; i + ETL_BUFFER_HEADER_SIZE <= size; i++, ++*offset)
            if (could_be_buffer(walk->log, window + i, source->size - *offset))
                return true;
    }
    *offset = source->size;
    return true;
}

/* A slot that was allocated and never written. */
static bool is_blank(const struct etl_log *log, uint64_t offset)
{
    uint8_t bytes[2 * ETL_BUFFER_HEADER_SIZE];
    return log->source->size - offset >= log->header.buffer_size &&
           log->source->read_at(log->source, offset, bytes, sizeof bytes, NULL) &&
           (is_filled_with(bytes, sizeof bytes, 0) || is_filled_with(bytes, sizeof bytes, 0xFF));
}

/* Whether the loaded buffer's size leads to another buffer, or to the end. */
static bool size_is_believable(const struct walk *walk, uint64_t offset)
{
    const struct etl_log *log = walk->log;
    uint8_t bytes[ETL_BUFFER_HEADER_SIZE];
    struct etl_buffer_header next;
    uint64_t end = offset + walk->buffer.header.size;
    if (log->header.mode & ETL_MODE_COMPRESSED || walk->buffer.header.flags & ETL_BUFFER_COMPRESSED ||
        walk->buffer.header.size == log->header.buffer_size || log->source->size - end < sizeof bytes)
        return true;
    return log->source->read_at(log->source, end, bytes, sizeof bytes, NULL) && !etl_read_buffer_header(bytes, &next);
}

static bool step_over_damage(struct walk *walk, uint64_t *offset, const char *cause, struct error *err)
{
    const struct etl_log *log = walk->log;
    bool is_compressed = log->header.mode & ETL_MODE_COMPRESSED;
    if (is_compressed || !is_blank(log, *offset))
        note_damage(walk, *offset, cause);
    walk->first_gap = LESSER(walk->first_gap, *offset);
    if (is_compressed)
        return search_for_buffer(walk, offset, err);
    *offset += log->header.buffer_size - *offset % log->header.buffer_size;
    return true;
}

static bool walk_buffers(struct walk *walk, struct error *err)
{
    struct etl_log *log = walk->log;
    uint64_t offset = 0;
    for (uint32_t tries = 0; offset < log->source->size; tries++) {
        if (tries == ETL_MAX_BUFFERS) {
            note_damage(walk, offset, "the file is past the limit of 4,194,304 buffers; the rest is skipped");
            break;
        }
        struct error fault;
        bool loaded = etl_log_load(log, offset, &walk->packed, &walk->buffer, &fault);
        if (!loaded && fault.cause != CAUSE_DAMAGED)
            return error_set(err, fault.cause, "%s", fault.message);
        if (loaded && !add_buffer(walk, offset, err))
            return false;
        if (loaded && size_is_believable(walk, offset))
            offset += walk->buffer.header.size;
        else if (!step_over_damage(walk, &offset, loaded ? "a buffer has the wrong size" : fault.message, err))
            return false;
    }
    return true;
}

/* A ring that has wrapped is as large as it may be. One whose size says nothing has lost its lowest sequence
 * numbers and kept its last flush, where a file that was cut short has lost that flush. */
static bool has_wrapped(const struct walk *walk)
{
    const struct etl_log_header *header = &walk->log->header;
    bool lacks_oldest = walk->cpus && walk->lowest_sequence > 1;
    if (header->mode & ETL_MODE_BUFFERING)
        return lacks_oldest;
    if (!(header->mode & ETL_MODE_CIRCULAR))
        return false;
    bool lacks_buffers = header->buffers_written > walk->held;
    bool is_full = header->max_size && (walk->held + 1) * header->buffer_size > header->max_size;
    if (is_full)
        return lacks_oldest || lacks_buffers;
    return lacks_oldest && lacks_buffers && walk->has_flush_marker && !walk->is_damaged;
}

/* Each CPU is complete from its oldest record. What was overwritten was also flushed before all that remains,
 * which is the better bound where an idle CPU's first record comes late. */
static int64_t raw_wrap_point(const struct walk *walk)
{
    int64_t latest = walk->log->header.clock.raw_origin;
    for (size_t i = 0; i < walk->cpu_capacity; i++)
        if (walk->cpus[i].is_seen)
            latest = GREATER(latest, walk->cpus[i].raw_first);
    return walk->flush_times_are_unsound ? latest : LESSER(latest, walk->raw_oldest_flush);
}

static void summarise(const struct walk *walk)
{
    const struct etl_log_header *header = &walk->log->header;
    struct etl_log_summary *summary = &walk->log->summary;
    summary->is_readable = true;
    summary->is_finalised = header->is_finalised;
    summary->is_wrapped = has_wrapped(walk);
    summary->session = walk->has_kernel_events || header->mode & ETL_MODE_SYSTEM_LOGGER ? SESSION_KERNEL : SESSION_USER;
    summary->start = header->clock.time_origin;
    summary->complete_from =
        summary->is_wrapped ? etl_clock_time(&header->clock, raw_wrap_point(walk)) : summary->start;
    summary->last = etl_clock_time(&header->clock, walk->raw_last);
    /* A header that was never finalised counts nothing, but each flagged buffer stands for at least one event. */
    summary->events_lost =
        header->is_finalised ? header->events_lost : GREATER(header->events_lost, walk->flagged_losses);
    summary->buffers_lost = header->buffers_lost;
}

static bool add_warnings(struct walk *walk)
{
    const struct etl_log *log = walk->log;
    const char *name = log->source->name;
    struct string_list *warnings = &walk->notes->warnings;
    if (log->header.is_finalised && log->header.buffers_written > walk->held && !log->summary.is_wrapped &&
        !walk->is_damaged)
        reader_note_damage(walk->notes, log->source, walk->first_gap,
                           "the file is cut short or partly blank: it holds %" PRIu64 " of its %" PRIu32 " buffers",
                           walk->held, log->header.buffers_written);
    return (log->header.is_finalised ||
            string_list_addf(warnings, "%s: its session never closed it, so its last events may be missing", name)) &&
           (!log->header.buffers_lost || string_list_addf(warnings, "%s: its session lost %" PRIu32 " whole buffers",
                                                          name, log->header.buffers_lost));
}

static int compare_places(const void *left, const void *right)
{
    const struct etl_buffer_place *a = left, *b = right;
    if (a->raw_first != b->raw_first)
        return a->raw_first < b->raw_first ? -1 : 1;
    if (a->sequence != b->sequence)
        return a->sequence < b->sequence ? -1 : 1;
    return a->offset < b->offset ? -1 : a->offset > b->offset;
}

bool etl_log_index(struct etl_log *log, struct reader *notes, struct error *err)
{
    struct walk walk = {
        .log = log,
        .notes = notes,
        .first_gap = log->source->size,
        .lowest_sequence = UINT64_MAX,
        .raw_last = log->header.clock.raw_origin,
        .raw_oldest_flush = INT64_MAX,
    };
    bool ok = walk_buffers(&walk, err);
    if (ok) {
        summarise(&walk);
        ok = add_warnings(&walk) || error_no_memory(err);
    }
    if (log->buffer_count)
        qsort(log->buffers, log->buffer_count, sizeof *log->buffers, compare_places);
    free(walk.cpus);
    buffer_free(&walk.packed);
    buffer_free(&walk.buffer.records);
    return ok;
}
