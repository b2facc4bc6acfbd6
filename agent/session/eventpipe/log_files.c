#include "session/eventpipe/log_files.h"
#include "base/array.h"
#include "base/text.h"
#include "format/nettrace/decoder.h"
#include "os/file.h"
#include "session/eventpipe/stored.h"
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#define WRITE_SIZE ((size_t)(64 * KILOBYTE))
#define MAX_NAME_IN_PATH 40
#define MAX_WARNINGS 8
#define PROCESS_NAME_TYPE INT32_MAX
#define RUNDOWN_THREAD UINT32_MAX

/* There may be a thousand, so none holds its file open. */
struct log_file {
    struct byte_sink sink;
    struct nettrace_writer writer;
    struct nettrace_trace trace;
    char *path;          /* NULL when the process's description is gone. */
    struct id_map types; /* The ids that are described. */
    struct buffer pending;
    uint64_t written;
    int64_t clock_offset, first, last;
};

struct job {
    struct ring_view *view;
    struct feed_output *output;
    struct id_map files; /* By stream. */
    struct string_list names;
    struct nettrace_block block;
    struct buffer kept;
    char *warnings[MAX_WARNINGS]; /* The latest, which are nearest to the incident. */
    uint64_t undescribed, warning_count;
    uint8_t data[RING_MAX_CHUNK];
};

static bool write_pending(struct log_file *log, struct error *err)
{
    struct file file = {0};
    bool ok = (!log->pending.failed || error_no_memory(err)) && file_open(log->path, FILE_MODE_UPDATE, &file, err) &&
              file_write_at(&file, log->written, log->pending.data, log->pending.size, err);
    file_close(&file);
    log->written += log->pending.size;
    buffer_clear(&log->pending);
    return ok;
}

static bool take_bytes(struct byte_sink *sink, const void *data, size_t size, struct error *err)
{
    struct log_file *log = CONTAINER_OF(sink, struct log_file, sink);
    buffer_append(&log->pending, data, size);
    return log->pending.size < WRITE_SIZE || write_pending(log, err);
}

static bool write_block(struct job *job, struct log_file *log, enum nettrace_kind kind, struct error *err)
{
    const struct buffer *body = &job->block.body;
    bool ok = body->failed ? error_no_memory(err)
                           : body->size == 0 || nettrace_write_block(&log->writer, kind, body->data, body->size, err);
    nettrace_block_clear(&job->block);
    return ok;
}

static bool add_record(struct job *job, struct log_file *log, struct nettrace_record record, struct cursor payload,
                       struct error *err)
{
    record.payload = payload.at;
    record.payload_size = (uint32_t)cursor_left(&payload);
    nettrace_block_add(&job->block, &record);
    return job->block.body.size < WRITE_SIZE ||
           write_block(job, log, record.type ? NETTRACE_EVENTS : NETTRACE_METADATA, err);
}

/* Leaves job->kept empty for a key that is not there. */
static bool load_kept(struct job *job, uint32_t stream, enum stored_key key, struct error *err)
{
    struct error failure;
    buffer_clear(&job->kept);
    return ring_view_kept(job->view, stored_key_text(stream, key).text, &job->kept, &failure) ||
           failure.cause == CAUSE_MISSING || error_set(err, failure.cause, "%s", failure.message);
}

/* *name stays NULL when nothing describes the process. */
static bool read_process(const struct buffer *description, struct log_file *log, const char **name, struct error *err)
{
    struct cursor items = cursor_over(description->data, description->size), content;
    for (uint32_t kind = 0; stored_next_item(&items, &kind, &content);) {
        if (kind != STORED_PROCESS)
            continue;
        if (cursor_u32(&content) > STORED_VERSION)
            return error_set(err, CAUSE_TOO_NEW, "a newer release recorded the .NET events in this ring");
        log->trace.frequency = SECOND;
        log->trace.pid = cursor_u32(&content);
        log->trace.pointer_size = cursor_u32(&content);
        log->trace.processors = cursor_u32(&content);
        log->clock_offset = (int64_t)cursor_u64(&content);
        *name = cursor_text(&content);
    }
    return true;
}

static char *choose_path(struct job *job, const char *process, uint32_t pid)
{
    char safe[MAX_NAME_IN_PATH + 1];
    text_put(safe, sizeof safe, process);
    for (char *at = safe; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '-')
            *at = '_';
    char *name = text_format("user-%s-%" PRIu32 ".nettrace", safe, pid);
    for (unsigned copy = 2; name && string_list_has(&job->names, name); copy++) {
        free(name);
        name = text_format("user-%s-%" PRIu32 ".%u.nettrace", safe, pid, copy);
    }
    char *path = name && string_list_add(&job->names, name) ? path_join(job->output->folder, name) : NULL;
    free(name);
    return path;
}

static bool note_type(struct log_file *log, struct cursor metadata, struct error *err)
{
    return id_map_put(&log->types, cursor_u32(&metadata), log) || error_no_memory(err);
}

/* The runtime describes each type once, long before the ring's oldest event perhaps. Here they all come again. */
static bool write_metadata(struct job *job, struct log_file *log, const char *process, struct error *err)
{
    struct buffer name = {0};
    nettrace_type_describe(&name, PROCESS_NAME_TYPE, NETTRACE_PROCESS_NAME_PROVIDER, process);
    struct nettrace_record record = {.is_sorted = true};
    bool ok = name.failed ? error_no_memory(err) : add_record(job, log, record, cursor_over(name.data, name.size), err);
    buffer_free(&name);

    struct cursor items = cursor_over(job->kept.data, job->kept.size), content;
    for (uint32_t kind = 0; ok && stored_next_item(&items, &kind, &content);)
        ok = kind != STORED_TYPE || (note_type(log, content, err) && add_record(job, log, record, content, err));
    return ok && write_block(job, log, NETTRACE_METADATA, err);
}

static struct log_file *begin_file(struct job *job, const struct ring_chunk *chunk, struct error *err)
{
    struct log_file *log = calloc(1, sizeof *log);
    if (!log || !id_map_put(&job->files, chunk->stream, log)) {
        free(log);
        error_no_memory(err);
        return NULL;
    }
    *log = (struct log_file){.sink.write = take_bytes, .writer.sink = &log->sink, .first = chunk->first};
    const char *process = NULL;
    if (!load_kept(job, chunk->stream, STORED_DESCRIPTION, err) || !read_process(&job->kept, log, &process, err))
        return NULL;
    if (!process)
        return log;
    log->path = choose_path(job, process, log->trace.pid);
    bool ok = (log->path || error_no_memory(err)) && nettrace_write_trace(&log->writer, &log->trace, err) &&
              write_metadata(job, log, process, err);
    return ok ? log : NULL;
}

/* Puts those of a block's events that are still described into job->block, and returns their count. */
static uint32_t keep_described(struct job *job, const struct log_file *log, struct cursor block)
{
    struct nettrace_records records = nettrace_records_over(block.at, cursor_left(&block));
    while (nettrace_records_next(&records)) {
        struct nettrace_record record = records.current;
        record.is_sorted |= !job->block.count || record.capture_thread != job->block.previous.capture_thread;
        if (id_map_get(&log->types, record.type))
            nettrace_block_add(&job->block, &record);
    }
    return job->block.count;
}

static bool write_events(struct job *job, const struct ring_chunk *chunk, struct cursor content, struct error *err)
{
    struct log_file *log = id_map_get(&job->files, chunk->stream);
    if (!log && !(log = begin_file(job, chunk, err)))
        return false;
    uint32_t stacks_size = cursor_u32(&content);
    const uint8_t *stacks = cursor_take(&content, stacks_size);
    if (!log->path || !stacks) {
        job->undescribed += chunk->events;
        return true;
    }
    log->first = LESSER(log->first, chunk->first);
    log->last = GREATER(log->last, chunk->last);
    bool is_checked = ring_view_may_lack_kept(job->view);
    uint32_t described = is_checked ? keep_described(job, log, content) : chunk->events;
    described = LESSER(described, chunk->events);
    job->undescribed += chunk->events - described;
    job->output->coverage.events += described;
    job->output->coverage.last = GREATER(job->output->coverage.last, chunk->last);
    if (stacks_size && !nettrace_write_block(&log->writer, NETTRACE_STACKS, stacks, stacks_size, err))
        return false;
    return is_checked ? write_block(job, log, NETTRACE_EVENTS, err)
                      : nettrace_write_block(&log->writer, NETTRACE_EVENTS, content.at, cursor_left(&content), err);
}

static bool take_chunk(struct job *job, const struct ring_chunk *chunk, struct error *err)
{
    if (!ring_view_read(job->view, job->data, err))
        return false;
    struct cursor content = cursor_over(job->data, chunk->size);
    job->output->coverage.lost[LOSS_RUNTIME] += cursor_u64(&content);
    if (chunk->tag == STORED_EVENTS)
        return write_events(job, chunk, content, err);
    if (chunk->tag == STORED_WARNING) {
        char **slot = &job->warnings[job->warning_count++ % MAX_WARNINGS];
        free(*slot);
        return (*slot = text_copy(cursor_text(&content))) || error_no_memory(err);
    }
    struct log_file *log = id_map_get(&job->files, chunk->stream);
    return chunk->tag != STORED_SEQUENCE_POINT || !log || !log->path ||
           nettrace_write_block(&log->writer, NETTRACE_SEQUENCE_POINT, content.at, cursor_left(&content), err);
}

static uint64_t ticks_at(const struct log_file *log, int64_t time)
{
    return (uint64_t)time - (uint64_t)log->clock_offset;
}

/* Readers take a rundown to describe what came before it, so it gets the last event's time whenever it was taken. */
static bool write_rundown(struct job *job, struct log_file *log, uint32_t stream, struct error *err)
{
    bool ok = load_kept(job, stream, STORED_RUNDOWN, err);
    struct nettrace_record record = {.processor = EVENT_NO_ID,
                                     .capture_thread = RUNDOWN_THREAD,
                                     .thread = log->trace.pid,
                                     .ticks = ticks_at(log, log->last)};
    struct cursor items = cursor_over(job->kept.data, job->kept.size), content;
    while (ok && stored_next_item(&items, &record.type, &content)) {
        if (!id_map_get(&log->types, record.type))
            continue;
        record.sequence++;
        ok = add_record(job, log, record, content, err);
    }
    job->output->coverage.events += record.sequence;
    return ok && write_block(job, log, NETTRACE_EVENTS, err);
}

/* Makes Microsoft's reader hand out the events that it holds back for sorting. */
static bool write_barrier(struct log_file *log, struct error *err)
{
    uint8_t no_threads[12] = {0};
    store_u64(no_threads, ticks_at(log, log->last) + 1);
    return nettrace_write_block(&log->writer, NETTRACE_SEQUENCE_POINT, no_threads, sizeof no_threads, err);
}

static bool finish_file(struct job *job, struct log_file *log, uint32_t stream, struct error *err)
{
    if (!write_barrier(log, err) || !write_rundown(job, log, stream, err) || !write_barrier(log, err) ||
        !nettrace_write_end(&log->writer, err) || !write_pending(log, err))
        return false;
    /* Viewers start their time line at the header's time, which is known only now. */
    log->trace.sync_time = log->first - log->first % MILLISECOND;
    log->trace.sync_ticks = (int64_t)ticks_at(log, log->trace.sync_time);
    log->written = log->writer.offset = 0;
    return nettrace_write_trace(&log->writer, &log->trace, err) && write_pending(log, err);
}

static bool add_totals(const struct job *job)
{
    struct string_list *warnings = job->output->warnings;
    job->output->coverage.lost[LOSS_DISK] += job->undescribed;
    for (uint64_t i = job->warning_count - LESSER(job->warning_count, MAX_WARNINGS); i < job->warning_count; i++)
        if (!string_list_add_once(warnings, job->warnings[i % MAX_WARNINGS]))
            return false;
    return (job->warning_count <= MAX_WARNINGS ||
            string_list_addf(warnings, "%s earlier warnings about .NET streams are left out.",
                             count_text(job->warning_count - MAX_WARNINGS).text)) &&
           (!job->undescribed || string_list_addf(warnings, "%s .NET events are left out: their metadata is gone.",
                                                  count_text(job->undescribed).text));
}

static void free_file(void *value)
{
    struct log_file *log = value;
    id_map_free(&log->types, NULL);
    buffer_free(&log->pending);
    free(log->path);
    free(log);
}

bool log_files_write(struct ring_view *view, struct feed_output *output, struct error *err)
{
    struct job *job = calloc(1, sizeof *job);
    if (!job)
        return error_no_memory(err);
    job->view = view;
    job->output = output;
    bool ok = true;
    struct ring_chunk chunk;
    for (uint64_t position = 0; ok && ring_view_next(view, &position, &chunk);)
        ok = chunk.kind != FEED_EVENTPIPE || take_chunk(job, &chunk, err);

    size_t position = 0;
    uint64_t stream = 0;
    for (struct log_file *log; ok && (log = id_map_next(&job->files, &position, &stream));)
        ok = !log->path || finish_file(job, log, (uint32_t)stream, err);
    ok = ok && (add_totals(job) || error_no_memory(err));

    id_map_free(&job->files, free_file);
    for (size_t i = 0; i < MAX_WARNINGS; i++)
        free(job->warnings[i]);
    string_list_free(&job->names);
    buffer_free(&job->block.body);
    buffer_free(&job->kept);
    free(job);
    return ok;
}
