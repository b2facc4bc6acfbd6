#include "format/etl/decoder.h"
#include "base/array.h"
#include "base/cursor.h"
#include "base/encoding.h"
#include "format/etl/event_info.h"
#include "format/etl/event_types.h"
#include "format/etl/manifest_cache.h"
#include "format/etl/manifest_chunks.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#define MAX_FRAMES 512

struct etl_decoder {
    struct etl_decoder_options options;
    struct etl_types types;
    struct etl_kernel kernel;
    struct etl_chunks chunks;
    struct etl_manifest_cache manifests;

    struct event event; /* Holds a reference to its schema. */
    struct guid activity, related;
    uint64_t frames[MAX_FRAMES];
};

struct etl_decoder *etl_decoder_create(const struct etl_decoder_options *options, struct error *err)
{
    struct etl_decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder) {
        error_no_memory(err);
        return NULL;
    }
    if (options)
        decoder->options = *options;
    etl_kernel_init(&decoder->kernel);
    return decoder;
}

void etl_decoder_free(struct etl_decoder *decoder)
{
    if (!decoder)
        return;
    schema_release(decoder->event.schema);
    etl_types_free(&decoder->types);
    etl_kernel_free(&decoder->kernel);
    etl_chunks_free(&decoder->chunks);
    etl_cache_free(&decoder->manifests);
    free(decoder);
}

bool etl_decoder_name_provider(struct etl_decoder *decoder, const struct guid *provider, const char *name)
{
    return etl_types_name_provider(&decoder->types, provider, name);
}

const char *etl_decoder_process_name(struct etl_decoder *decoder, uint32_t pid)
{
    return etl_kernel_process_name(&decoder->kernel, pid);
}

bool etl_decoder_name_process(struct etl_decoder *decoder, uint32_t pid, const char *name)
{
    decoder->event.process = NULL;
    return etl_names_put(&decoder->kernel.processes, pid, pid, name, false);
}

/* Caches the manifests in the XML: all of them, or only the one of `provider`. */
static bool cache_manifests(struct etl_decoder *decoder, const struct buffer *xml, const struct guid *provider,
                            struct error *err)
{
    struct etl_manifest *list = etl_manifest_parse(xml->data ? (const char *)xml->data : "", xml->size, err);
    bool ok = list != NULL;
    for (struct etl_manifest *manifest = list; manifest; manifest = list) {
        list = manifest->older;
        if (!ok || (provider && !guid_equal(provider, &manifest->provider)))
            etl_manifest_free(manifest);
        else if (!(manifest = etl_cache_add(&decoder->manifests, manifest)) ||
                 !etl_decoder_name_provider(decoder, &manifest->provider, manifest->provider_name))
            ok = error_no_memory(err);
    }
    return ok;
}

bool etl_decoder_add_manifest(struct etl_decoder *decoder, const void *xml, size_t size, struct error *err)
{
    if (size > ETL_MAX_MANIFEST_SIZE)
        return error_set(err, CAUSE_DAMAGED, "it is larger than the limit of 16 MB");
    struct buffer text = {0};
    bool ok = text_decode_file(xml, size, &text, err);
    if (!ok && err && err->cause == CAUSE_USAGE)
        err->cause = CAUSE_DAMAGED;
    ok = ok && cache_manifests(decoder, &text, NULL, err);
    buffer_free(&text);
    return ok;
}

static struct etl_manifest_text text_of(const struct etl_manifest *manifest, const char *xml, size_t size,
                                        char file_name[80])
{
    snprintf(file_name, 80, "%s-%016" PRIx64 ETL_MANIFEST_SUFFIX, guid_text(&manifest->provider).text,
             (uint64_t)XXH3_64bits(xml, size));
    return (struct etl_manifest_text){manifest->provider, manifest->provider_name, file_name, xml, size};
}

static bool visit_manifests(const struct etl_manifest *manifest,
                            bool (*visit)(void *context, const struct etl_manifest_text *manifest), void *context)
{
    bool ok = true;
    for (; ok && manifest; manifest = manifest->older) {
        char file_name[80];
        struct buffer written = {0};
        if (!manifest->xml)
            etl_manifest_write(manifest, &written);
        struct etl_manifest_text text = manifest->xml
                                            ? text_of(manifest, manifest->xml, manifest->xml_size, file_name)
                                            : text_of(manifest, (const char *)written.data, written.size, file_name);
        ok = !written.failed && visit(context, &text);
        buffer_free(&written);
    }
    return ok;
}

bool etl_decoder_each_manifest(struct etl_decoder *decoder, const struct guid *provider,
                               bool (*visit)(void *context, const struct etl_manifest_text *manifest), void *context)
{
    if (provider)
        return visit_manifests(etl_cache_newest(&decoder->manifests, provider), visit, context);
    size_t position = 0;
    for (const struct etl_manifest *list; (list = id_map_next(&decoder->manifests.providers, &position, NULL));)
        if (!visit_manifests(list, visit, context))
            return false;
    return true;
}

/* A manifest that does not parse is dropped: its sender's events then show as undecoded. */
static void take_chunk(struct etl_decoder *decoder, const struct etl_record *record, bool is_preview)
{
    struct buffer xml;
    if (!etl_chunks_add(&decoder->chunks, record, &xml))
        return;
    while (xml.size && xml.data[xml.size - 1] == 0)
        xml.size--;
    uint64_t hash = XXH3_64bits(xml.data, xml.size);
    bool is_new = !etl_cache_version(&decoder->manifests, &record->provider, hash);
    if (is_new)
        cache_manifests(decoder, &xml, &record->provider, NULL);
    buffer_free(&xml);
    struct etl_manifest *manifest = etl_cache_version(&decoder->manifests, &record->provider, hash);
    if (!manifest)
        return;
    etl_cache_note_sender(&decoder->manifests, manifest, record->pid, !is_preview);
    if (!is_preview && decoder->options.on_manifest) {
        char file_name[80];
        struct etl_manifest_text text = text_of(manifest, manifest->xml, manifest->xml_size, file_name);
        decoder->options.on_manifest(decoder->options.context, &text, record->pid, is_new);
    }
}

/* With `record`, the description is filed under that record's ids, whatever it says itself. */
static bool take_event_info(struct etl_decoder *decoder, struct etl_bytes info, const struct etl_record *record)
{
    struct schema *schema = etl_schema_from_event_info(info);
    if (!schema)
        return true;
    if (record) {
        schema->guid = record->provider;
        schema->id = (int32_t)etl_record_id(record);
        schema->version = record->version;
    }
    bool is_named = etl_decoder_name_provider(decoder, &schema->guid, schema->provider);
    return etl_cache_add_schema(&decoder->manifests, schema) && is_named;
}

static void set_schema(struct etl_decoder *decoder, struct schema *schema)
{
    if (decoder->event.schema == schema)
        return;
    schema_release(decoder->event.schema);
    decoder->event.schema = schema_retain(schema);
}

/* Copies the type, since learning can empty the cache that holds it. */
static bool begin_event(struct etl_decoder *decoder, const struct etl_record *record, struct etl_type *type)
{
    const struct etl_type *cached = etl_types_get(&decoder->types, record);
    if (!cached)
        return false;
    *type = *cached;
    set_schema(decoder, type->schema);
    decoder->event = (struct event){
        .schema = type->schema,
        .payload = record->payload.data,
        .payload_size = (uint32_t)record->payload.size,
        .pid = record->pid,
        .tid = record->tid,
        .cpu = record->cpu,
        .session = (uint8_t)type->session,
        .pointer_size = record->pointer_size,
    };
    return true;
}

static bool learn(struct etl_decoder *decoder, const struct etl_record *record, const struct etl_type *type,
                  bool is_preview)
{
    if (!type->kernel.layout || type->kernel.layout->lesson == LESSON_NONE)
        return true;
    if (type->kernel.layout->lesson == LESSON_EVENT_INFO)
        return take_event_info(decoder, record->payload, NULL);
    return etl_kernel_learn(&decoder->kernel, &type->kernel, &decoder->event, is_preview);
}

bool etl_decoder_preview(struct etl_decoder *decoder, const struct etl_record *record, struct error *err)
{
    struct etl_type type;
    if (etl_is_manifest_chunk(record))
        take_chunk(decoder, record, true);
    return record->kind != ETL_RECORD_CLASSIC ||
           (begin_event(decoder, record, &type) && learn(decoder, record, &type, true)) || error_no_memory(err);
}

void etl_decoder_end_preview(struct etl_decoder *decoder)
{
    etl_chunks_free(&decoder->chunks);
}

static bool ask_for_description(struct etl_decoder *decoder, const struct etl_record *record)
{
    struct buffer info = {0};
    bool ok = !decoder->options.describe(decoder->options.context, record, &info) ||
              (!info.failed && take_event_info(decoder, (struct etl_bytes){info.data, info.size}, record));
    buffer_free(&info);
    struct etl_type *type = ok ? etl_types_get(&decoder->types, record) : NULL;
    if (type)
        type->was_asked_about = true;
    return type != NULL;
}

static bool find_description(struct etl_decoder *decoder, const struct etl_record *record, const struct etl_type *type)
{
    if (record->kind == ETL_RECORD_MESSAGE || record->description.size)
        return true;
    struct schema *schema = etl_cache_describe(&decoder->manifests, record, etl_record_id(record));
    if (!schema && decoder->options.describe && !type->was_asked_about && type->session == SESSION_USER) {
        if (!ask_for_description(decoder, record))
            return false;
        schema = etl_cache_describe(&decoder->manifests, record, etl_record_id(record));
    }
    if (schema)
        set_schema(decoder, schema);
    return true;
}

static void add_context(struct etl_decoder *decoder, const struct etl_record *record)
{
    struct event *event = &decoder->event;
    event->time = etl_clock_time(record->clock, record->raw_time);
    event->process = event->pid == EVENT_NO_ID ? NULL : etl_decoder_process_name(decoder, event->pid);
    decoder->activity = record->activity;
    decoder->related = record->related;
    event->activity = guid_is_zero(&decoder->activity) ? NULL : &decoder->activity;
    event->related = guid_is_zero(&decoder->related) ? NULL : &decoder->related;
    if (record->stack.size) {
        event->frames = decoder->frames;
        event->frame_count = (uint16_t)etl_copy_frames(record->stack, record->frame_size, decoder->frames, MAX_FRAMES);
    }
}

const struct event *etl_decode(struct etl_decoder *decoder, const struct etl_record *record, struct error *err)
{
    struct etl_type type;
    if (etl_is_manifest_chunk(record))
        take_chunk(decoder, record, false);
    bool ok = begin_event(decoder, record, &type) && learn(decoder, record, &type, false);
    if (ok && type.kernel.layout)
        ok = etl_kernel_complete(&decoder->kernel, &type.kernel, record, &decoder->event);
    else if (ok && type.schema->is_raw)
        ok = find_description(decoder, record, &type);
    if (!ok) {
        error_no_memory(err);
        return NULL;
    }
    add_context(decoder, record);
    return &decoder->event;
}
