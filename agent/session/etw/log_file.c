#include "session/etw/log_file.h"

#include "base/array.h"
#include "base/cursor.h"
#include "base/id_map.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/windows/win32.h"
#include <stdlib.h>
#include <xxhash.h>

/* A buffer's header. */
enum { BUFFER_SIZE_AT = 0, BUFFER_SAVED_AT = 4, BUFFER_CPU_AT = 0x28, BUFFER_USED_AT = 0x30, BUFFER_HEADER = 72 };
/* The file's first record, as a 64-bit Windows writes it, from the start of the file. */
enum {
    FIRST_TIME_AT = BUFFER_HEADER + 16,
    LOG_HEADER = BUFFER_HEADER + 32,
    END_TIME_AT = LOG_HEADER + 16,
    MAX_MEGABYTES_AT = LOG_HEADER + 28,
    MODE_AT = LOG_HEADER + 32,
    BUFFERS_WRITTEN_AT = LOG_HEADER + 36,
    POINTER_SIZE_AT = LOG_HEADER + 44,
    EVENTS_LOST_AT = LOG_HEADER + 48,
    FREQUENCY_AT = LOG_HEADER + 256,
    START_TIME_AT = LOG_HEADER + 264,
    CLOCK_KIND_AT = LOG_HEADER + 272,
    BUFFERS_LOST_AT = LOG_HEADER + 276,
    HEAD_SIZE = BUFFERS_LOST_AT + 4,
};

enum { BUFFER_FLUSHED_AT = 0x10, BUFFER_SEQUENCE_AT = 0x18, CLASSIC_HEADER = 48 };
#define SEQUENTIAL_SYSTEM_LOGGER 0x02000001
#define CLOCK_QPC 1
#define FILETIME_TICK 100
#define LARGEST_BUFFER (16 * MEGABYTE)
#define LARGEST_LEDGER (64 * MEGABYTE)
#define IDENTIFYING_BYTES 24 /* Of a buffer's first record: enough to take in its timestamp. */
#define RELEASE_POLL_MILLISECONDS 20

static bool read_exactly(struct byte_source *source, uint64_t offset, void *data, size_t size, struct error *err)
{
    size_t got;
    return file_read_at(&CONTAINER_OF(source, struct log_file, source)->file, offset, data, size, &got, err) &&
           (got == size || error_set(err, CAUSE_DAMAGED, "%s ends early", source->name));
}

static bool open_as(const char *path, enum file_mode mode, struct log_file *out, struct error *err)
{
    struct file_info info;
    *out = (struct log_file){0};
    if (!file_open(path, mode, &out->file, err) || !file_describe(&out->file, &info, err)) {
        log_file_close(out);
        return false;
    }
    out->source = (struct byte_source){.name = path_name(out->file.path), .size = info.size, .read_at = read_exactly};
    return true;
}

bool log_file_open(const char *path, struct log_file *out, struct error *err)
{
    return open_as(path, FILE_MODE_READ, out, err);
}

void log_file_close(struct log_file *log)
{
    file_close(&log->file);
}

bool log_file_summarise(const char *path, struct etl_log_summary *out, struct error *err)
{
    struct log_file log;
    bool summarised = log_file_open(path, &log, err) && etl_summarise_log(&log.source, out, err);
    log_file_close(&log);
    return summarised;
}

static bool has_writer(const wchar_t *path)
{
    HANDLE file = CreateFileW(path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL, OPEN_EXISTING, 0, NULL);
    bool refused = file == INVALID_HANDLE_VALUE && GetLastError() == ERROR_SHARING_VIOLATION;
    handle_close(file);
    return refused;
}

bool log_file_wait_released(const char *path, int64_t deadline)
{
    wchar_t *wide = wide_from_path(path);
    bool is_held = !wide;
    while (wide && (is_held = has_writer(wide)) && clock_now() < deadline)
        Sleep(RELEASE_POLL_MILLISECONDS);
    free(wide);
    return !is_held;
}

/* A file as a row of buffers. They are all of one size, since ETW itself wrote it. */
struct raw_log {
    struct log_file log;
    uint8_t head[HEAD_SIZE];
    uint32_t buffer_size;
    uint64_t buffer_count;
};

static bool raw_log_open(const char *path, enum file_mode mode, struct raw_log *raw, struct error *err)
{
    if (!open_as(path, mode, &raw->log, err) || !read_exactly(&raw->log.source, 0, raw->head, sizeof raw->head, err))
        return false;
    raw->buffer_size = load_u32(raw->head + BUFFER_SIZE_AT);
    if (raw->buffer_size < HEAD_SIZE || raw->buffer_size > LARGEST_BUFFER || raw->buffer_size > raw->log.source.size)
        return error_set(err, CAUSE_DAMAGED, "%s has no ETL header", path);
    raw->buffer_count = raw->log.source.size / raw->buffer_size;
    return true;
}

static bool trim(struct raw_log *raw, struct error *err)
{
    uint64_t count = raw->buffer_count;
    for (uint32_t size = 0; count > 1; count--) {
        if (!read_exactly(&raw->log.source, (count - 1) * raw->buffer_size, &size, sizeof size, err))
            return false;
        if (size != 0)
            break;
    }
    return count == raw->buffer_count || file_truncate(&raw->log.file, count * raw->buffer_size, err);
}

bool log_file_trim(const char *path, struct error *err)
{
    struct raw_log raw;
    bool trimmed = raw_log_open(path, FILE_MODE_UPDATE, &raw, err) && trim(&raw, err);
    log_file_close(&raw.log);
    return trimmed;
}

struct etl_clock etw_clock(void)
{
    LARGE_INTEGER frequency;
    QueryPerformanceFrequency(&frequency);
    return (struct etl_clock){.raw_origin = 0, .time_origin = clock_offset(), .frequency = frequency.QuadPart};
}

static bool align_clock(struct raw_log *raw, struct error *err)
{
    struct etl_clock clock = etw_clock();
    uint8_t *head = raw->head;
    if (load_u32(head + POINTER_SIZE_AT) != 8 || load_u32(head + CLOCK_KIND_AT) != CLOCK_QPC ||
        load_u64(head + FREQUENCY_AT) != (uint64_t)clock.frequency)
        return true;
    uint64_t start = load_u64(head + START_TIME_AT), end = load_u64(head + END_TIME_AT);
    int64_t wanted = etl_clock_time(&clock, (int64_t)load_u64(head + FIRST_TIME_AT));
    uint64_t shift = (uint64_t)(wanted / FILETIME_TICK - timestamp_from_filetime((int64_t)start) / FILETIME_TICK);
    store_u64(head + START_TIME_AT, start + shift);
    store_u64(head + END_TIME_AT, end ? end + shift : 0);
    return file_write_at(&raw->log.file, 0, head, HEAD_SIZE, err);
}

bool log_file_align_clock(const char *path, struct error *err)
{
    struct raw_log raw;
    bool aligned = raw_log_open(path, FILE_MODE_UPDATE, &raw, err) && align_clock(&raw, err);
    log_file_close(&raw.log);
    return aligned;
}

/* A ledger is a row of entries: a u64 that identifies a buffer, and the u32 count of its bytes in use. */
static bool ledger_load(const char *path, struct id_map *seen, struct error *err)
{
    struct buffer bytes = {0};
    bool loaded = !path_exists(path) || file_read_whole(path, LARGEST_LEDGER, &bytes, err);
    for (struct cursor entries = cursor_over(bytes.data, bytes.size); loaded && cursor_left(&entries);) {
        uint64_t identity = cursor_u64(&entries);
        uint32_t used = cursor_u32(&entries);
        loaded = !used || id_map_put(seen, identity, (void *)(uintptr_t)used) || error_no_memory(err);
    }
    buffer_free(&bytes);
    return loaded;
}

/* Leaves only what is new in the buffer, and returns whether anything is. */
static bool keep_news(uint8_t *buffer, uint32_t size, const struct id_map *seen, struct buffer *ledger)
{
    uint32_t used = load_u32(buffer + BUFFER_USED_AT);
    if (used <= BUFFER_HEADER || used > size)
        return false;
    uint64_t identity = XXH3_64bits_withSeed(buffer + BUFFER_HEADER, LESSER(used - BUFFER_HEADER, IDENTIFYING_BYTES),
                                             buffer[BUFFER_CPU_AT]);
    buffer_append_u64(ledger, identity);
    buffer_append_u32(ledger, used);
    /* A CPU may have gone on writing to the buffer that it had at the last flush. Records start on 8 bytes. */
    uint32_t old = GREATER(((uint32_t)(uintptr_t)id_map_get(seen, identity) + 7) & ~7u, BUFFER_HEADER);
    if (old >= used)
        return false;
    uint32_t left = BUFFER_HEADER + used - old;
    memmove(buffer + BUFFER_HEADER, buffer + old, used - old);
    memset(buffer + left, 0xFF, size - left);
    store_u32(buffer + BUFFER_USED_AT, left);
    store_u32(buffer + BUFFER_SAVED_AT, left);
    return true;
}

static bool drop_repeats(struct raw_log *raw, const struct id_map *seen, struct buffer *ledger, struct error *err)
{
    uint32_t size = raw->buffer_size, kept = 1;
    uint8_t *buffer = malloc(size);
    bool ok = buffer || error_no_memory(err);
    for (uint64_t index = 1; buffer && ok && index < raw->buffer_count; index++) {
        ok = read_exactly(&raw->log.source, index * size, buffer, size, err);
        if (ok && keep_news(buffer, size, seen, ledger))
            ok = file_write_at(&raw->log.file, (uint64_t)kept++ * size, buffer, size, err);
    }
    free(buffer);
    return ok && file_write_at(&raw->log.file, BUFFERS_WRITTEN_AT, &kept, sizeof kept, err) &&
           file_truncate(&raw->log.file, (uint64_t)kept * size, err);
}

bool log_file_drop_repeats(const char *path, const char *ledger, struct error *err)
{
    struct raw_log raw;
    struct id_map seen = {0};
    struct buffer entries = {0};
    bool dropped = raw_log_open(path, FILE_MODE_UPDATE, &raw, err) && ledger_load(ledger, &seen, err) &&
                   drop_repeats(&raw, &seen, &entries, err) && (!entries.failed || error_no_memory(err)) &&
                   file_write_whole(ledger, entries.data, entries.size, err);
    log_file_close(&raw.log);
    id_map_free(&seen, NULL);
    buffer_free(&entries);
    return dropped;
}

static bool append_buffer(struct raw_log *raw, uint64_t index, struct buffer *out, struct error *err)
{
    uint8_t *room = buffer_reserve(out, raw->buffer_size);
    if (!room)
        return error_no_memory(err);
    out->size += raw->buffer_size;
    return read_exactly(&raw->log.source, index * raw->buffer_size, room, raw->buffer_size, err);
}

bool log_file_sample(const char *path, uint64_t written, size_t count, struct buffer *out, struct error *err)
{
    struct raw_log raw;
    bool sampled = raw_log_open(path, FILE_MODE_READ, &raw, err) && append_buffer(&raw, 0, out, err);
    uint64_t held = sampled ? LESSER(written, raw.buffer_count - 1) : 0, taken = LESSER(held, count);
    for (uint64_t i = 0; sampled && i < taken; i++)
        sampled = append_buffer(&raw, 1 + i * held / taken, out, err);
    log_file_close(&raw.log);
    return sampled;
}

static void set_used(struct log_writer *writer, uint32_t used)
{
    uint8_t *buffer = writer->bytes.data + writer->bytes.size - writer->buffer_size;
    store_u32(buffer + BUFFER_USED_AT, writer->used = used);
    store_u32(buffer + BUFFER_SAVED_AT, used);
}

static uint8_t *add_buffer(struct log_writer *writer)
{
    uint8_t *buffer = buffer_reserve(&writer->bytes, writer->buffer_size);
    if (!buffer)
        return NULL;
    memset(buffer, 0xFF, writer->buffer_size);
    memset(buffer, 0, BUFFER_HEADER);
    store_u32(buffer + BUFFER_SIZE_AT, writer->buffer_size);
    store_u64(buffer + BUFFER_SEQUENCE_AT, writer->bytes.size / writer->buffer_size);
    writer->bytes.size += writer->buffer_size;
    set_used(writer, BUFFER_HEADER);
    return buffer;
}

bool log_writer_begin(struct log_writer *writer, struct byte_source *model, struct error *err)
{
    uint8_t head[HEAD_SIZE];
    if (!model->read_at(model, 0, head, sizeof head, err))
        return false;
    writer->buffer_size = load_u32(head + BUFFER_SIZE_AT);
    uint32_t used = BUFFER_HEADER + ((load_u16(head + BUFFER_HEADER + 4) + 7u) & ~7u);
    if (used < HEAD_SIZE || used > writer->buffer_size || writer->buffer_size > LARGEST_BUFFER)
        return error_set(err, CAUSE_DAMAGED, "%s has no ETL header", model->name);
    uint8_t *first = add_buffer(writer);
    if (first ? !model->read_at(model, 0, first, used, err) : !error_no_memory(err))
        return false;
    set_used(writer, used);
    store_u32(first + MAX_MEGABYTES_AT, 0);
    store_u32(first + MODE_AT, SEQUENTIAL_SYSTEM_LOGGER);
    store_u32(first + EVENTS_LOST_AT, 0);
    store_u32(first + BUFFERS_LOST_AT, 0);
    writer->used = writer->buffer_size; /* Events begin in the next. */
    return true;
}

void log_writer_add(struct log_writer *writer, const struct guid *class, uint8_t opcode, int64_t raw_time, uint32_t pid,
                    const struct buffer *payload)
{
    size_t size = CLASSIC_HEADER + payload->size, room = (size + 7) & ~(size_t)7;
    writer->bytes.failed |= payload->failed;
    if (size > UINT16_MAX || BUFFER_HEADER + room > writer->buffer_size ||
        (writer->used + room > writer->buffer_size && !add_buffer(writer)))
        return;
    uint8_t *buffer = writer->bytes.data + writer->bytes.size - writer->buffer_size, *record = buffer + writer->used;
    /* The marks of a 64-bit classic record, its opcode, no level, and version 2. */
    const uint8_t kind[] = {0x14, 0xC0, opcode, 0, 2, 0};
    memset(record, 0, room);
    store_u16(record, (uint16_t)size);
    memcpy(record + 2, kind, sizeof kind);
    store_u32(record + 8, EVENT_NO_ID);
    store_u32(record + 12, pid);
    store_u64(record + 16, (uint64_t)raw_time);
    memcpy(record + 24, class, sizeof *class);
    memcpy(record + CLASSIC_HEADER, payload->data, payload->size);
    store_u64(buffer + BUFFER_FLUSHED_AT, (uint64_t)raw_time);
    set_used(writer, writer->used + (uint32_t)room);
}

bool log_writer_save(struct log_writer *writer, const char *path, struct error *err)
{
    size_t count = writer->bytes.size / writer->buffer_size;
    store_u32(writer->bytes.data + BUFFERS_WRITTEN_AT, (uint32_t)count);
    return writer->bytes.failed ? error_no_memory(err)
                                : count == 1 || file_write_whole(path, writer->bytes.data, writer->bytes.size, err);
}

bool log_file_place(const char *from, const char *to, bool may_link, struct error *err)
{
    wchar_t *source = wide_from_path(from), *destination = wide_from_path(to);
    bool placed;
    if (!source || !destination)
        placed = error_no_memory(err);
    else
        placed = (may_link && CreateHardLinkW(destination, source, NULL)) || CopyFileW(source, destination, TRUE) ||
                 error_from_win32(err, GetLastError(), "copying %s into the snapshot", from);
    free(source);
    free(destination);
    return placed;
}
