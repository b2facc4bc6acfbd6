#include "format/etl/survey.h"
#include "base/text.h"
#include "format/clr/layouts.h"
#include "format/etl/kernel_layouts.h"
#include "format/etl/manifest_cache.h"
#include "format/etl/manifest_chunks.h"
#include "format/etl/trace.h"
#include <stdlib.h>

struct surveyor {
    struct etl_survey *survey;
    struct etl_decoder_options callers;
    struct id_map providers; /* Into the survey's array, which never moves. */
};

static struct etl_provider_summary *provider_of(struct surveyor *surveyor, const struct guid *guid)
{
    struct etl_survey *survey = surveyor->survey;
    uint64_t key = etl_provider_key(guid);
    struct etl_provider_summary *provider = id_map_get(&surveyor->providers, key);
    if (provider || survey->provider_count == ETL_SURVEY_MAX_PROVIDERS)
        return provider;
    provider = &survey->providers[survey->provider_count];
    if (!id_map_put(&surveyor->providers, key, provider))
        return NULL;
    provider->guid = *guid;
    survey->provider_count++;
    return provider;
}

static void on_manifest(void *context, const struct etl_manifest_text *manifest, uint32_t pid, bool is_new)
{
    struct surveyor *surveyor = context;
    struct etl_provider_summary *provider = provider_of(surveyor, &manifest->provider);
    if (provider)
        provider->manifests++;
    if (surveyor->callers.on_manifest)
        surveyor->callers.on_manifest(surveyor->callers.context, manifest, pid, is_new);
}

static bool describe(void *context, const struct etl_record *record, struct buffer *trace_event_info)
{
    const struct etl_decoder_options *callers = &((struct surveyor *)context)->callers;
    return callers->describe && callers->describe(callers->context, record, trace_event_info);
}

static void count_event(struct surveyor *surveyor, const struct etl_record *record, const struct schema *schema)
{
    if (record->kind == ETL_RECORD_CLASSIC && etl_find_kernel_class(&record->provider)) {
        surveyor->survey->rundown_processes += text_starts_with(schema->name, "Process/DC");
        return;
    }
    surveyor->survey->unnamed_types += clr_lacks_type_name(schema);
    struct etl_provider_summary *provider = provider_of(surveyor, &record->provider);
    if (!provider)
        return;
    if (!*provider->name || (!schema->is_raw && provider->events == provider->undecoded))
        text_put(provider->name, sizeof provider->name, schema->provider);
    if (!etl_is_manifest_chunk(record)) {
        provider->events++;
        provider->undecoded += schema->is_raw;
    }
}

static bool survey_trace(struct surveyor *surveyor, struct etl_trace *trace, struct error *err)
{
    struct etl_survey *survey = surveyor->survey;
    survey->logs = calloc(trace->log_count + 1, sizeof *survey->logs);
    survey->providers = calloc(ETL_SURVEY_MAX_PROVIDERS, sizeof *survey->providers);
    if (!survey->logs || !survey->providers)
        return error_no_memory(err);
    for (size_t i = 0; i < trace->log_count; i++)
        survey->logs[i] = trace->logs[i].summary;
    const struct event *event;
    enum read_result result;
    while ((result = etl_trace_next(trace, &event, err)) == READ_EVENT)
        count_event(surveyor, &trace->record, event->schema);
    return result == READ_END;
}

bool etl_survey_logs(struct byte_source *const *logs, size_t log_count, struct byte_source *const *manifests,
                     size_t manifest_count, const struct etl_decoder_options *options, struct etl_survey *out,
                     struct error *err)
{
    *out = (struct etl_survey){0};
    struct surveyor surveyor = {.survey = out, .callers = options ? *options : (struct etl_decoder_options){0}};
    struct etl_decoder_options own = {&surveyor, on_manifest, describe};
    struct reader notes = {0};
    struct etl_trace trace = {.notes = &notes};
    bool ok = etl_trace_open(&trace, logs, log_count, manifests, manifest_count, &own, err) &&
              survey_trace(&surveyor, &trace, err);
    out->damaged = notes.damaged;
    out->warnings = notes.warnings;
    out->decoder = trace.decoder;
    trace.decoder = NULL;
    etl_trace_close(&trace);
    id_map_free(&surveyor.providers, NULL);
    return ok;
}

const struct etl_provider_summary *etl_survey_provider(const struct etl_survey *survey, const struct guid *provider)
{
    for (size_t i = 0; i < survey->provider_count; i++)
        if (guid_equal(&survey->providers[i].guid, provider))
            return &survey->providers[i];
    return NULL;
}

void etl_survey_free(struct etl_survey *survey)
{
    etl_decoder_free(survey->decoder);
    string_list_free(&survey->warnings);
    free(survey->providers);
    free(survey->logs);
    *survey = (struct etl_survey){0};
}
