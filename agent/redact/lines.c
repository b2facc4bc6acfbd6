#include "base/units.h"
#include "format/jsonl/line.h"
#include "redact/logs.h"
#include "redact/payload.h"

#define FLUSH_SIZE (256 * KILOBYTE)
#define DAMAGE_MARK "{what could not be read is left out}\n"

struct job {
    struct cleaner *cleaner;
    struct reader *reader;
    const struct event *event;
    struct buffer payload, lines, scratch;
};

static void clean_name(struct cleaner *cleaner, struct buffer *name, size_t from)
{
    if (name->size > from)
        clean_text(cleaner, (struct field_class){KIND_CODE, SECRECY_NONE},
                   (struct span){(char *)name->data + from, (char *)name->data + name->size});
}

static bool name_frame(void *context, uint64_t address, struct buffer *out)
{
    struct job *job = context;
    const struct reader_ops *ops = job->reader->ops;
    size_t from = out->size;
    bool is_named = ops->name_frame && ops->name_frame(job->reader, job->event, address, out);
    clean_name(job->cleaner, out, from);
    return is_named;
}

static void add_line(struct job *job)
{
    struct event event = *job->event;
    buffer_clear(&job->payload);
    buffer_append(&job->payload, event.payload, event.payload_size);
    buffer_append_text(&job->payload, event.process ? event.process : "");
    buffer_text(&job->payload);
    if ((job->lines.failed |= job->payload.failed))
        return;
    clean_payload(job->cleaner, event.schema, job->payload.data, event.payload_size, event.pointer_size);
    clean_name(job->cleaner, &job->payload, event.payload_size);
    event.payload = job->payload.data;
    event.process = event.process ? (const char *)event.payload + event.payload_size : NULL;
    if (job->cleaner->secrets.is_learning && event.frame_count == 0)
        return;
    jsonl_append_named_event(&job->lines, &event, &(struct frame_namer){name_frame, job}, &job->scratch);
    buffer_append_u8(&job->lines, '\n');
}

static bool flush(struct buffer *lines, struct byte_sink *sink, struct error *err)
{
    bool ok = lines->failed ? error_no_memory(err) : sink->write(sink, lines->data, lines->size, err);
    buffer_clear(lines);
    return ok;
}

bool clean_as_lines(struct cleaner *cleaner, struct reader *reader, struct byte_sink *sink, struct error *err)
{
    struct job job = {.cleaner = cleaner, .reader = reader};
    enum read_result result;
    bool ok = true;
    while (ok && (result = reader->ops->next(reader, &job.event, err)) == READ_EVENT) {
        add_line(&job);
        ok = job.lines.size < FLUSH_SIZE || flush(&job.lines, sink, err);
    }
    if (reader->damaged)
        buffer_append_text(&job.lines, DAMAGE_MARK);
    ok = ok && result == READ_END && flush(&job.lines, sink, err);
    buffer_free(&job.payload);
    buffer_free(&job.lines);
    buffer_free(&job.scratch);
    return ok;
}
