#include "format/nettrace/survey.h"
#include "redact/copying.h"
#include "redact/logs.h"
#include "redact/payload.h"

/* No object begins with this byte, and no record's header ends in a run of it. */
#define GARBLED 0xFF

static void clean_events(struct cleaner *cleaner, struct nettrace_decoder *decoder, uint8_t *body, size_t size)
{
    struct nettrace_records records = nettrace_records_over(body, size);
    size_t whole = records.rest.failed ? 0 : size - cursor_left(&records.rest);
    while (nettrace_records_next(&records)) {
        const struct nettrace_record *record = &records.current;
        uint8_t *payload = body + (record->payload - body);
        struct nettrace_type *type = nettrace_type_of(decoder, record->type);
        if (type)
            clean_payload(cleaner, nettrace_type_schema(type, payload, record->payload_size), payload,
                          record->payload_size, (uint8_t)decoder->trace.pointer_size);
        else
            clean_unknown_bytes(cleaner, payload, record->payload_size);
        whole = size - cursor_left(&records.rest);
    }
    memset(body + whole, GARBLED, size - whole);
}

static bool clean_objects(struct cleaner *cleaner, struct nettrace_decoder *decoder, struct nettrace_walk *walk,
                          struct byte_sink *sink, struct error *err)
{
    struct nettrace_object object;
    enum read_result result;
    uint64_t written = 0;
    while ((result = nettrace_walk_next(walk, &object, err)) == READ_EVENT) {
        uint8_t *start = walk->window.data + (walk->object_offset - walk->window_offset);
        uint8_t *body = start + (object.body - start);
        if (object.kind == NETTRACE_EVENTS)
            clean_events(cleaner, decoder, body, object.size);
        else if (object.kind == NETTRACE_UNKNOWN_BLOCK)
            memset(body, 0, object.size);
        if (!fill_bytes(GARBLED, walk->object_offset - written, sink, err) ||
            !sink->write(sink, start, object.extent, err))
            return false;
        written = walk->offset;
    }
    if (result == READ_FAILED)
        return false;
    uint64_t left = walk->source->size - written;
    uint64_t mark = left && object.kind == NETTRACE_END && walk->offset == walk->object_offset + 1;
    return fill_bytes(GARBLED, left - mark, sink, err) &&
           copy_bytes(walk->source, walk->object_offset, mark, sink, err);
}

bool clean_nettrace(struct cleaner *cleaner, struct byte_source *source, struct byte_sink *sink, struct error *err)
{
    struct nettrace_survey survey;
    struct reader notes = {0};
    struct nettrace_walk walk = {.source = source};
    bool ok = nettrace_survey_run(&survey, source, &notes, err);
    if (ok && survey.is_version_6)
        ok = error_set(err, CAUSE_TOO_NEW, "it is of version 6");
    ok = ok && clean_objects(cleaner, &survey.decoder, &walk, sink, err);
    buffer_free(&walk.window);
    string_list_free(&notes.warnings);
    nettrace_survey_free(&survey);
    return ok;
}
