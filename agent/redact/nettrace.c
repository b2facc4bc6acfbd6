#include "format/nettrace/survey.h"
#include "redact/copying.h"
#include "redact/logs.h"
#include "redact/payload.h"
#include <stdio.h>

/* No object begins with this byte, and no record's header ends in a run of it. */
#define GARBLED 0xFF

struct job {
    struct cleaner *cleaner;
    struct nettrace_survey survey;
    struct nettrace_walk walk;
    struct reader notes;
    struct v6_text_visitor visitor;
    struct buffer rewritten, scratch;
};

static void clean_record(struct job *job, const struct nettrace_record *record, uint8_t *payload)
{
    struct nettrace_survey *survey = &job->survey;
    const struct v6_field *fields = NULL;
    struct nettrace_type *type = survey->is_version_6 ? v6_type_of(&survey->translator, record, &fields)
                                                      : nettrace_type_of(&survey->decoder, record->type);
    uint8_t pointer_size = (uint8_t)survey->decoder.trace.pointer_size;
    uint32_t size = record->payload_size;
    size_t covered = type ? size : 0;
    if (type && fields) {
        struct buffer *rewritten = &job->rewritten;
        buffer_clear(rewritten);
        v6_rewrite_payload(fields, payload, size, rewritten);
        clean_payload(job->cleaner, type->schema, rewritten->data, rewritten->size, pointer_size);
        covered = v6_store_payload(fields, payload, size, rewritten, &job->scratch);
        job->cleaner->failed |= rewritten->failed || job->scratch.failed;
    } else if (type) {
        clean_payload(job->cleaner, nettrace_type_schema(type, payload, size), payload, size, pointer_size);
    }
    clean_unknown_bytes(job->cleaner, payload + covered, size - covered);
}

static void clean_events(struct job *job, uint8_t *body, size_t size)
{
    struct nettrace_records records = nettrace_records_over(body, size);
    records.has_labels = job->survey.is_version_6;
    size_t whole = records.rest.failed ? 0 : size - cursor_left(&records.rest);
    for (; nettrace_records_next(&records); whole = size - cursor_left(&records.rest))
        clean_record(job, &records.current, body + (records.current.payload - body));
    memset(body + whole, GARBLED, size - whole);
}

/* These texts lie in the walk's window, which is ours to change. */
static void clean_described(struct v6_text_visitor *visitor, struct cursor key, struct cursor value)
{
    struct job *job = CONTAINER_OF(visitor, struct job, visitor);
    char name[CLEANER_NAME_CAPACITY];
    snprintf(name, sizeof name, "%.*s", (int)LESSER(cursor_left(&key), sizeof name), (const char *)key.at);
    struct field_run run = field_run_begin(SCOPE_NETTRACE);
    clean_field(job->cleaner, &run, &(const char *){name}, 1, (struct span){(char *)value.at, (char *)value.end});
}

/* Walking has shown the visitor its texts, as far as the block could be read. */
static void clean_version_6(struct job *job, uint8_t *block, size_t size, bool is_damaged)
{
    enum v6_block_kind kind = block[V6_BLOCK_HEADER_SIZE - 1];
    uint8_t *body = block + V6_BLOCK_HEADER_SIZE;
    if (kind == V6_BLOCK_EVENTS)
        clean_events(job, body, size - V6_BLOCK_HEADER_SIZE);
    else if (kind > V6_BLOCK_LABELS || (is_damaged && kind != V6_BLOCK_METADATA))
        memset(body, GARBLED, size - V6_BLOCK_HEADER_SIZE);
}

static bool clean_objects(struct job *job, struct byte_sink *sink, struct error *err)
{
    struct nettrace_walk *walk = &job->walk;
    struct nettrace_object object;
    enum read_result result = READ_END;
    uint64_t written = 0;
    for (; (result = nettrace_walk_next(walk, &object, err)) == READ_EVENT; written = walk->offset) {
        uint8_t *start = walk->window.data + (walk->object_offset - walk->window_offset);
        if (walk->translator && walk->object_offset > 0)
            clean_version_6(job, start, object.extent, job->notes.damaged);
        else if (object.kind == NETTRACE_EVENTS)
            clean_events(job, start + (object.body - start), object.size);
        else if (object.kind == NETTRACE_UNKNOWN_BLOCK)
            memset(start + (object.body - start), GARBLED, object.size);
        if (!fill_bytes(GARBLED, walk->object_offset - written, sink, err) ||
            !sink->write(sink, start, object.extent, err))
            return false;
        job->notes.damaged = false;
    }
    if (result == READ_FAILED)
        return false;
    bool has_mark = object.kind == NETTRACE_END && walk->object_offset + object.extent == walk->source->size &&
                    walk->offset == walk->source->size && object.extent <= V6_BLOCK_HEADER_SIZE;
    uint64_t mark = has_mark ? object.extent : 0;
    return fill_bytes(GARBLED, walk->source->size - written - mark, sink, err) &&
           copy_bytes(walk->source, walk->object_offset, mark, sink, err);
}

bool clean_nettrace(struct cleaner *cleaner, struct byte_source *source, struct byte_sink *sink, struct error *err)
{
    struct job job = {.cleaner = cleaner, .walk.source = source, .visitor.visit = clean_described};
    bool ok = nettrace_survey_run(&job.survey, source, &job.notes, err);
    struct v6_translator *translator = &job.survey.translator;
    translator->threads.visitor = translator->labels.visitor = &job.visitor;
    job.walk.translator = job.survey.is_version_6 ? translator : NULL;
    job.walk.told = &job.notes;
    ok = ok && clean_objects(&job, sink, err);
    buffer_free(&job.walk.window);
    buffer_free(&job.rewritten);
    buffer_free(&job.scratch);
    string_list_free(&job.notes.warnings);
    nettrace_survey_free(&job.survey);
    return ok;
}
