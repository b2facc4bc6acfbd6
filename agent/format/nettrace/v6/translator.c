#include "format/nettrace/v6/translator.h"
#include "format/formats.h"
#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#define MAJOR_VERSION 6
#define FILE_HEADER_SIZE 20
#define BLOCK_SIZE_BITS 0xFFFFFFu
#define MAX_TRANSLATED_BLOCK (128 * MEGABYTE)
#define MAX_TYPES 65536
#define UNDESCRIBED UINT32_MAX

enum { FORGETS_THREADS = 1, FORGETS_METADATA = 2 };

struct known_type {
    uint32_t id; /* The decoder's, or UNDESCRIBED. */
    struct v6_field *fields;
};

bool v6_recognise(const uint8_t *head, size_t size)
{
    return size >= V6_SIGNATURE_SIZE && nettrace_recognise(head, size) && load_u32(head + 8) == 0;
}

enum nettrace_framing v6_frame(uint64_t offset, const uint8_t *data, size_t size, struct nettrace_object *out,
                               struct error *err)
{
    size_t at = offset == 0 ? FILE_HEADER_SIZE : 0;
    *out = (struct nettrace_object){.extent = at + V6_BLOCK_HEADER_SIZE};
    if (size < out->extent)
        return NETTRACE_SHORT;
    if (offset == 0 && load_u32(data + V6_SIGNATURE_SIZE) != MAJOR_VERSION) {
        error_set(err, CAUSE_TOO_NEW,
                  "this is nettrace version %" PRIu32 ", and flightrec reads 4 to 6; open it with PerfView",
                  load_u32(data + V6_SIGNATURE_SIZE));
        return NETTRACE_BROKEN;
    }
    if ((offset == 0) != (data[at + 3] == V6_BLOCK_TRACE)) {
        error_set(err, CAUSE_DAMAGED, "the Trace block is missing or misplaced");
        return NETTRACE_BROKEN;
    }
    out->kind = data[at + 3] == V6_BLOCK_END ? NETTRACE_END : NETTRACE_UNTRANSLATED;
    out->body = data + at;
    out->size = V6_BLOCK_HEADER_SIZE + (load_u32(data + at) & BLOCK_SIZE_BITS);
    out->extent = at + out->size;
    return size < out->extent ? NETTRACE_SHORT : NETTRACE_WHOLE;
}

static bool read_trace(struct v6_translator *translator, struct cursor block, struct error *err)
{
    static const char pid_key[] = "ProcessId";
    struct nettrace_trace *trace = &translator->decoder->trace;
    if (!nettrace_take_clock(&block, trace, err))
        return false;
    trace->pid = EVENT_NO_ID;
    for (uint32_t left = cursor_u32(&block); left > 0 && !block.failed; left--) {
        struct cursor key = v6_take_string(&block), value = v6_take_value(translator->threads.visitor, key, &block);
        if (cursor_left(&key) != strlen(pid_key) || memcmp(key.at, pid_key, strlen(pid_key)) != 0)
            continue;
        char digits[16] = "";
        memcpy(digits, value.at, LESSER(cursor_left(&value), sizeof digits - 1));
        trace->pid = (uint32_t)strtoul(digits, NULL, 10);
    }
    return !block.failed || error_set(err, CAUSE_DAMAGED, "the Trace block is garbled");
}

static void free_known_type(void *value)
{
    free(((struct known_type *)value)->fields);
    free(value);
}

/* A type that cannot be used stays UNDESCRIBED, which the reader reports with its events. NULL for no memory. */
static struct known_type *learn_type(struct v6_translator *translator, const struct v6_metadata *metadata,
                                     const struct v6_overrides *overrides, uint64_t key)
{
    struct known_type *known = calloc(1, sizeof *known);
    if (!known || !id_map_put(&translator->types, key, known)) {
        free(known);
        return NULL;
    }
    struct error fault;
    struct nettrace_type *type =
        v6_layout_read(cursor_over(metadata->row, metadata->size), overrides, &known->fields, &fault);
    if (type)
        type->id = known->id = (uint32_t)translator->types.count;
    if (type && nettrace_adopt_type(translator->decoder, type, &fault))
        return known;
    free(known->fields);
    *known = (struct known_type){UNDESCRIBED, NULL};
    return fault.cause == CAUSE_MEMORY ? NULL : known;
}

static const struct known_type *find_type(struct v6_translator *translator, uint32_t id,
                                          const struct v6_overrides *overrides)
{
    static const struct known_type undescribed = {UNDESCRIBED, NULL};
    const struct v6_metadata *metadata = id_map_get(&translator->metadata.rows, id);
    if (!metadata)
        return &undescribed;
    uint64_t key = XXH3_64bits_withSeed(overrides, sizeof *overrides, metadata->hash);
    const struct known_type *known = id_map_get(&translator->types, key);
    if (known)
        return known;
    return translator->types.count < MAX_TYPES ? learn_type(translator, metadata, overrides, key) : &undescribed;
}

struct nettrace_type *v6_type_of(struct v6_translator *translator, const struct nettrace_record *record,
                                 const struct v6_field **fields)
{
    static const struct v6_overrides none;
    const struct v6_labels *labels = id_map_get(&translator->labels.rows, record->labels);
    const struct known_type *known = find_type(translator, record->type, labels ? &labels->overrides : &none);
    *fields = known ? known->fields : NULL;
    return known ? nettrace_type_of(translator->decoder, known->id) : NULL;
}

static bool add_event(struct v6_translator *translator, struct nettrace_record record)
{
    static const struct v6_labels no_labels;
    static const struct v6_thread no_thread = {EVENT_NO_ID, EVENT_NO_ID};
    const struct v6_labels *labels = id_map_get(&translator->labels.rows, record.labels);
    const struct v6_thread *thread = id_map_get(&translator->threads.rows, record.thread);
    labels = labels ? labels : &no_labels;
    thread = thread ? thread : &no_thread;
    const struct known_type *type = find_type(translator, record.type, &labels->overrides);
    if (!type)
        return false;
    record.type = type->id;
    record.thread = (uint64_t)thread->pid << 32 | thread->tid;
    record.activity = labels->activity;
    record.related = labels->related;
    if (type->fields) {
        buffer_clear(&translator->scratch);
        v6_rewrite_payload(type->fields, record.payload, record.payload_size, &translator->scratch);
        record.payload = translator->scratch.data;
        record.payload_size = (uint32_t)translator->scratch.size;
    }
    nettrace_block_add(&translator->events, &record);
    return !translator->scratch.failed && !translator->events.body.failed;
}

static bool translate_events(struct v6_translator *translator, struct cursor block, struct nettrace_object *out,
                             struct error *err)
{
    struct nettrace_records records = nettrace_records_over(block.at, cursor_left(&block));
    const struct buffer *body = &translator->events.body;
    records.has_labels = true;
    nettrace_block_clear(&translator->events);
    while (body->size <= MAX_TRANSLATED_BLOCK && nettrace_records_next(&records))
        if (!add_event(translator, records.current))
            return error_no_memory(err);
    if (translator->events.count)
        *out = (struct nettrace_object){NETTRACE_EVENTS, body->data, body->size, out->extent};
    if (cursor_left(&records.rest))
        return error_set(err, CAUSE_DAMAGED, "an event block unfolds past the limit of %s",
                         size_text(MAX_TRANSLATED_BLOCK).text);
    return !records.rest.failed || error_set(err, CAUSE_DAMAGED, "an event block is garbled");
}

/* Pairs of a thread's index and its last number. */
static bool check_threads(struct v6_translator *translator, struct cursor *block, uint32_t count, bool have_ended)
{
    for (; count > 0 && (!have_ended || cursor_left(block)); count--) {
        uint64_t index = nettrace_take_varint(block);
        uint32_t sent = (uint32_t)nettrace_take_varint(block);
        if (block->failed)
            break;
        if (!translator->is_second_pass)
            nettrace_check_thread(translator->decoder, index, sent, 0);
        if (have_ended)
            v6_forget_thread(&translator->threads, index);
    }
    return !block->failed;
}

/* The result lists no threads, since they are checked here. */
static bool translate_sequence_point(struct v6_translator *translator, struct cursor block, struct nettrace_object *out,
                                     struct error *err)
{
    struct buffer *body = &translator->scratch;
    buffer_clear(body);
    buffer_append_u64(body, cursor_u64(&block));
    buffer_append_u32(body, 0);
    if (body->failed)
        return error_no_memory(err);
    *out = (struct nettrace_object){NETTRACE_SEQUENCE_POINT, body->data, body->size, out->extent};
    uint32_t flags = cursor_u32(&block);
    v6_table_clear(&translator->labels);
    if (flags & FORGETS_THREADS)
        v6_table_clear(&translator->threads);
    if (flags & FORGETS_METADATA)
        v6_table_clear(&translator->metadata);
    return check_threads(translator, &block, cursor_u32(&block), false) ||
           error_set(err, CAUSE_DAMAGED, "a sequence point is garbled");
}

bool v6_translate(struct v6_translator *translator, struct nettrace_object *object, struct error *err)
{
    struct cursor block = cursor_over(object->body, object->size);
    switch (cursor_u32(&block) >> 24) {
    case V6_BLOCK_TRACE:
        return read_trace(translator, block, err);
    case V6_BLOCK_EVENTS:
        return translate_events(translator, block, object, err);
    case V6_BLOCK_METADATA:
        return v6_read_metadata(&translator->metadata, block, err);
    case V6_BLOCK_SEQUENCE_POINT:
        return translate_sequence_point(translator, block, object, err);
    case V6_BLOCK_STACKS:
        *object = (struct nettrace_object){NETTRACE_STACKS, block.at, cursor_left(&block), object->extent};
        return true;
    case V6_BLOCK_THREADS:
        return v6_read_threads(&translator->threads, block, translator->decoder->trace.pid, err);
    case V6_BLOCK_ENDED_THREADS:
        return check_threads(translator, &block, UINT32_MAX, true) ||
               error_set(err, CAUSE_DAMAGED, "a block of ended threads is garbled");
    case V6_BLOCK_LABELS:
        return v6_read_labels(&translator->labels, block, err);
    default: /* A later minor version's, which the format says to step over. */
        return true;
    }
}

void v6_translator_rewind(struct v6_translator *translator)
{
    v6_table_clear(&translator->metadata);
    v6_table_clear(&translator->threads);
    v6_table_clear(&translator->labels);
    translator->is_second_pass = true;
}

void v6_translator_free(struct v6_translator *translator)
{
    v6_translator_rewind(translator);
    id_map_free(&translator->types, free_known_type);
    buffer_free(&translator->events.body);
    buffer_free(&translator->scratch);
}
