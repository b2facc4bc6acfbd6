/* decoder.h: turns ETW records, live or from a file, into events. From the records that it is shown it learns
 * manifests and the names of processes and files. All that it keeps is bounded, so it can run for months.
 * Use from one thread at a time; so too the schemas that it hands out. */
#pragma once
#include "base/buffer.h"
#include "format/etl/record.h"

#define ETL_MANIFEST_SUFFIX ".manifest.xml"
#define ETL_MANIFEST_FOLDER "EtwManifests" /* Beside the logs. PerfView looks for manifests nowhere else. */
#define ETL_MAX_MANIFEST_SIZE (16u << 20)

struct etl_decoder;

/* A provider's manifest. It is lent for the length of the call that passes it. */
struct etl_manifest_text {
    struct guid provider;
    const char *provider_name;
    /* GUID-HASH.manifest.xml. It follows from the content, so a file of that name need not be written again. */
    const char *file_name;
    const char *xml;
    size_t size;
};

/* Each callback may be NULL. */
struct etl_decoder_options {
    void *context;
    /* The last chunk of a manifest has arrived and it parses. `is_new`: the cache did not hold this version. */
    void (*on_manifest)(void *context, const struct etl_manifest_text *manifest, uint32_t pid, bool is_new);
    /* Asked once for each type of event that nothing else describes. Appends the TRACE_EVENT_INFO that
     * TdhGetEventInformation gives, or returns false. */
    bool (*describe)(void *context, const struct etl_record *record, struct buffer *trace_event_info);
};

/* `options` may be NULL. */
struct etl_decoder *etl_decoder_create(const struct etl_decoder_options *options, struct error *err);
void etl_decoder_free(struct etl_decoder *decoder); /* Accepts NULL. */

/* Give records in time order. The event lasts until the next call, and no longer than the record's bytes.
 * A record with no known layout gives an is_raw event. NULL only when out of memory. */
const struct event *etl_decode(struct etl_decoder *decoder, const struct etl_record *record, struct error *err);

/* Names a provider's events until a manifest does. False when out of memory. */
bool etl_decoder_name_provider(struct etl_decoder *decoder, const struct guid *provider, const char *name);
/* Adds a saved manifest, in UTF-8 or UTF-16. One that does not parse fails with CAUSE_DAMAGED. */
bool etl_decoder_add_manifest(struct etl_decoder *decoder, const void *xml, size_t size, struct error *err);
/* Visits each cached manifest of `provider`, or of all providers when that is NULL, until `visit` returns false,
 * and then returns false too. What `describe` supplied is among them, as a manifest for each provider.
 * Saved beside the logs, they let a snapshot decode on any machine. */
bool etl_decoder_each_manifest(struct etl_decoder *decoder, const struct guid *provider,
                               bool (*visit)(void *context, const struct etl_manifest_text *manifest), void *context);

/* The name that events of this process carry, or NULL. It lasts until the next etl_decode. */
const char *etl_decoder_process_name(struct etl_decoder *decoder, uint32_t pid);
/* For a process whose start or rundown record the decoder will not see. False when out of memory. */
bool etl_decoder_name_process(struct etl_decoder *decoder, uint32_t pid, const char *name);

/* For files, where a manifest or a rundown may come after the events that need it: show the decoder every record,
 * end the preview, and then decode them. A preview makes no callback. False when out of memory. */
bool etl_decoder_preview(struct etl_decoder *decoder, const struct etl_record *record, struct error *err);
void etl_decoder_end_preview(struct etl_decoder *decoder);
