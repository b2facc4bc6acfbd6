/* The events that the agent makes itself. They lie in the ring as the very lines that user.jsonl will hold. */
#include "base/array.h"
#include "event/own.h"
#include "format/jsonl/line.h"
#include "os/clock.h"
#include "os/file.h"
#include "session/feed.h"
#include <stdlib.h>

#define LOG_NAME "user.jsonl"
#define CHUNK_TARGET ((size_t)32 * 1024)
#define GATHER_MS 100
#define WRITE_SIZE ((size_t)256 * 1024)

/* A chunk's tag. Text too long for one chunk goes in consecutive parts, which `stream` numbers from 0. */
enum own_tag { TAG_LAST_PART, TAG_MORE_FOLLOWS, TAG_TOO_LONG };

struct own {
    struct tracer tracer;
    struct ring *ring;
    uv_timer_t gather;
    struct buffer lines, scratch;
    struct ring_chunk batch; /* Describes `lines`. */
    uint64_t too_long;
    tracer_done *stopped;
    void *stopped_context;
};

static void append_batch(struct own *own)
{
    /* An emitted event may claim any time, and one in the future must not become the ring's wrap point. */
    int64_t now = clock_now();
    struct ring_chunk part = {.kind = FEED_OWN,
                              .first = LESSER(own->batch.first, now),
                              .last = LESSER(own->batch.last, now),
                              .is_routine = own->batch.is_routine};
    for (size_t done = 0; done < own->lines.size; done += part.size, part.stream++) {
        part.size = (uint32_t)LESSER(own->lines.size - done, RING_MAX_CHUNK);
        bool is_last = done + part.size == own->lines.size;
        part.tag = is_last ? TAG_LAST_PART : TAG_MORE_FOLLOWS;
        part.events = is_last ? own->batch.events : 0;
        ring_append(own->ring, &part, own->lines.data + done);
    }
    own->batch = (struct ring_chunk){0};
    if (own->lines.capacity > RING_MAX_CHUNK)
        buffer_free(&own->lines);
    buffer_clear(&own->lines);
    uv_timer_stop(&own->gather);
}

static void on_gathered(uv_timer_t *timer)
{
    append_batch(timer->data);
}

static void record(struct tracer *tracer, const struct event *event)
{
    struct own *own = (struct own *)tracer;
    size_t start = own->lines.size;
    jsonl_append_event(&own->lines, event, &own->scratch);
    buffer_append_u8(&own->lines, '\n');
    if (own->lines.failed || own->lines.size - start > JSONL_MAX_LINE) {
        own->lines.size = start;
        append_batch(own);
        ring_append(own->ring, &(struct ring_chunk){.kind = FEED_OWN, .tag = TAG_TOO_LONG}, NULL);
        own->too_long++;
        return;
    }
    if (own->batch.events++ == 0) {
        own->batch.first = own->batch.last = event->time;
        own->batch.is_routine = true;
        uv_timer_start(&own->gather, on_gathered, GATHER_MS, 0);
    }
    own->batch.is_routine = own->batch.is_routine && schema_is_named(event->schema, OWN_PROVIDER "/" OWN_METRIC);
    own->batch.first = LESSER(own->batch.first, event->time);
    own->batch.last = GREATER(own->batch.last, event->time);
    if (own->lines.size >= CHUNK_TARGET)
        append_batch(own);
}

static void add_status(struct tracer *tracer, struct session_status *status)
{
    const struct own *own = (struct own *)tracer;
    struct coverage *coverage = &status->coverage[SESSION_USER];
    coverage->events += own->batch.events;
    coverage->last = GREATER(coverage->last, LESSER(own->batch.last, clock_now()));
    coverage->lost[LOSS_DISK] += own->too_long;
}

static void finish_stop(uv_handle_t *handle)
{
    struct own *own = handle->data;
    tracer_done *done = own->stopped;
    void *context = own->stopped_context;
    buffer_free(&own->lines);
    buffer_free(&own->scratch);
    free(own);
    done(context);
}

static void stop(struct tracer *tracer, tracer_done *done, void *context)
{
    struct own *own = (struct own *)tracer;
    own->stopped = done;
    own->stopped_context = context;
    uv_close((uv_handle_t *)&own->gather, finish_stop);
}

static const struct tracer_ops operations = {.record = record, .status = add_status, .stop = stop};

static bool open_feed(struct session_host *host, struct ring *ring, struct tracer **out, struct error *err)
{
    struct own *own = calloc(1, sizeof *own);
    if (!own)
        return error_no_memory(err);
    own->tracer.ops = &operations;
    own->ring = ring;
    uv_timer_init(host->loop, &own->gather);
    own->gather.data = own;
    *out = &own->tracer;
    return true;
}

static void flush(struct tracer *feed, struct string_list *warnings, tracer_done *done, void *context)
{
    (void)warnings;
    append_batch((struct own *)feed);
    done(context);
}

struct own_log {
    char *path;
    struct file file; /* Made at the first line. */
    struct buffer text;
    size_t whole;               /* How much of `text` is whole lines. */
    struct ring_chunk previous; /* The last part taken. */
    uint64_t too_long;
};

static bool write_whole_lines(struct own_log *log, struct error *err)
{
    if (!log->whole)
        return true;
    if (!log->file.path && !file_open(log->path, FILE_MODE_NEW, &log->file, err))
        return false;
    size_t size = log->whole;
    log->whole = log->text.size = 0;
    return file_write(&log->file, log->text.data, size, err);
}

static bool take_part(struct own_log *log, struct ring_view *view, const struct ring_chunk *chunk,
                      struct coverage *coverage, struct error *err)
{
    if (chunk->stream == 0)
        log->text.size = log->whole;
    else if (log->previous.tag != TAG_MORE_FOLLOWS || chunk->sequence != log->previous.sequence + 1)
        return true; /* Its beginning was evicted or torn. */
    uint8_t *room = buffer_reserve(&log->text, RING_MAX_CHUNK);
    if (!room)
        return error_no_memory(err);
    if (!ring_view_read(view, room, err))
        return false;
    log->text.size += chunk->size;
    log->previous = *chunk;
    if (chunk->tag == TAG_MORE_FOLLOWS)
        return true;
    log->whole = log->text.size;
    coverage->events += chunk->events;
    coverage->last = GREATER(coverage->last, chunk->last);
    return log->whole < WRITE_SIZE || write_whole_lines(log, err);
}

static bool write_logs(struct ring_view *view, struct feed_output *output, struct error *err)
{
    struct own_log log = {.path = path_join(output->folder, LOG_NAME)};
    bool written = log.path || error_no_memory(err);
    struct ring_chunk chunk;
    for (uint64_t position = 0; written && ring_view_next(view, &position, &chunk);) {
        if (chunk.kind == FEED_OWN && chunk.tag == TAG_TOO_LONG)
            log.too_long++;
        else if (chunk.kind == FEED_OWN)
            written = take_part(&log, view, &chunk, &output->coverage, err);
    }
    written = written && write_whole_lines(&log, err);
    output->coverage.lost[LOSS_DISK] += log.too_long;
    if (log.too_long)
        string_list_addf(output->warnings, LOG_NAME " lacks %s event(s) whose line would be longer than %s.",
                         count_text(log.too_long).text, size_text(JSONL_MAX_LINE).text);
    file_close(&log.file);
    buffer_free(&log.text);
    free(log.path);
    return written;
}

const struct feed_type own_feed = {
    .name = "own", .kind = FEED_OWN, .open = open_feed, .flush = flush, .write_logs = write_logs};
