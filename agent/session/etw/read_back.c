/* The slow step of a snapshot. That a request for manifests succeeded proves nothing, so the files are read back. */
#include "base/array.h"
#include "base/text.h"
#include "session/etw/bounded_call.h"
#include "session/etw/descriptions.h"
#include "session/etw/image_ids.h"
#include "session/etw/line_cache.h"
#include "session/etw/log_file.h"
#include "session/etw/manifest_cache.h"
#include "session/etw/process_lines.h"
#include "session/etw/saving.h"
#include "session/etw/scope_file.h"
#include <stdlib.h>

struct log_set {
    struct log_file *files;
    struct byte_source **sources;
    size_t count;
};

/* A file that does not open is passed over: a cached manifest may be evicted at any time. */
static bool log_set_open(struct log_set *set, const struct string_list *paths, struct error *err)
{
    set->files = calloc(paths->count + 1, sizeof *set->files);
    set->sources = calloc(paths->count + 1, sizeof *set->sources);
    if (!set->files || !set->sources)
        return error_no_memory(err);
    for (size_t i = 0; i < paths->count; i++) {
        set->sources[set->count] = &set->files[set->count].source;
        set->count += log_file_open(paths->items[i], &set->files[set->count], NULL);
    }
    return true;
}

static void log_set_close(struct log_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        log_file_close(&set->files[i]);
    free(set->files);
    free(set->sources);
}

struct reading {
    struct saving *saving;
    struct string_list in_logs; /* The file names of the manifests that the logs hold themselves. */
};

static void note_manifest(void *context, const struct etl_manifest_text *manifest, uint32_t pid, bool is_new)
{
    (void)pid, (void)is_new;
    string_list_add_once(&((struct reading *)context)->in_logs, manifest->file_name);
}

static bool describe(void *context, const struct etl_record *record, struct buffer *out)
{
    (void)context;
    return description_fetch(record, out);
}

static bool supply_manifest(void *context, const struct etl_manifest_text *manifest)
{
    struct reading *reading = context;
    struct capture *capture = reading->saving->capture;
    if (string_list_has(&reading->in_logs, manifest->file_name))
        return true;
    char *folder = path_join(capture->folder, ETL_MANIFEST_FOLDER);
    char *path = folder ? path_join(folder, manifest->file_name) : NULL;
    bool written = path ? folder_create(folder, &capture->error) &&
                              file_write_whole(path, manifest->xml, manifest->size, &capture->error)
                        : error_no_memory(&capture->error);
    free(folder);
    free(path);
    return written;
}

static bool complete_provider(struct reading *reading, const struct etl_survey *survey,
                              const struct etl_provider_summary *provider)
{
    const struct etw_provider *known = profile_find_provider(reading->saving->profile, &provider->guid);
    if (provider->undecoded)
        string_list_addf(&reading->saving->capture->warnings,
                         "%s events of %s have no names or fields: no whole manifest of theirs was sent, cached or "
                         "registered.",
                         count_text(provider->undecoded).text, known ? known->name : provider->name);
    return !provider->events || etl_decoder_each_manifest(survey->decoder, &provider->guid, supply_manifest, reading);
}

static void add_type_names(struct saving *saving, struct string_list *paths)
{
    struct error err = {0};
    if (!line_cache_save(&type_cache, saving->ring_folder, &(struct buffer){0}, saving->capture->folder, paths, &err))
        string_list_addf(&saving->capture->warnings, "The names of .NET's types could not be saved: %s.", err.message);
}

static void add_process_names(struct saving *saving)
{
    struct capture *capture = saving->capture;
    struct buffer running = {0};
    struct string_list paths = {0};
    struct error err = {0};
    if (!process_lines_add_all(&running, &err) ||
        !line_cache_save(&process_cache, saving->ring_folder, &running, capture->folder, &paths, &err))
        string_list_addf(&capture->warnings, "The names of processes could not be saved: %s.", err.message);
    string_list_free(&paths);
    buffer_free(&running);
}

static bool add_missing_manifests(struct saving *saving, const struct string_list *user_logs, struct error *err)
{
    struct reading reading = {.saving = saving};
    struct etl_decoder_options options = {.context = &reading, .on_manifest = note_manifest, .describe = describe};
    struct string_list cached = {0};
    struct log_set logs = {0}, manifests = {0};
    struct etl_survey survey = {0};
    if (saving->profile->caches_manifests)
        manifest_cache_list(saving->ring_folder, &cached, NULL);
    add_type_names(saving, &cached);
    bool done = log_set_open(&logs, user_logs, err) && log_set_open(&manifests, &cached, err) &&
                etl_survey_logs(logs.sources, logs.count, manifests.sources, manifests.count, &options, &survey, err);
    for (size_t i = 0; done && i < survey.provider_count; i++)
        done = complete_provider(&reading, &survey, &survey.providers[i]);
    if (survey.unnamed_types)
        string_list_addf(&saving->capture->warnings,
                         "%s events of .NET have a type's id but not its name. Names need the runtime's keywords "
                         "0x1080000, from before a type is first used.",
                         count_text(survey.unnamed_types).text);
    if (survey.damaged)
        string_list_merge(&saving->capture->warnings, &survey.warnings);
    etl_survey_free(&survey);
    log_set_close(&logs);
    log_set_close(&manifests);
    string_list_free(&cached);
    string_list_free(&reading.in_logs);
    return done;
}

static bool place_logs(struct saving *saving, struct string_list *user_logs, struct error *err)
{
    bool placed = true;
    for (size_t i = 0; placed && i < saving->log_count; i++) {
        const struct saved_log *log = &saving->logs[i];
        char *path = path_join(saving->capture->folder, log->name);
        placed = path ? log_file_place(log->path, path, log->is_sealed, err) : error_no_memory(err);
        if (placed && !log->is_sealed)
            log_file_trim(path, NULL);
        if (placed && log->kind == SESSION_USER)
            placed = string_list_add(user_logs, path) || error_no_memory(err);
        free(path);
    }
    return placed;
}

/* The names are those that PerfView gives them. */
static void take_rundowns(struct saving *saving)
{
    struct capture *capture = saving->capture;
    char *kernel = path_join(capture->folder, "trace.kernelRundown.etl");
    char *methods = path_join(capture->folder, "trace.clrRundown.etl");
    char *files = path_join(capture->folder, "trace.kernelFiles.etl");
    struct provider_hosts asked;
    if (kernel && saving->needs_kernel_rundown)
        rundown_take_kernel(saving->profile, kernel, &capture->warnings);
    if (files && saving->needs_file_rundown)
        rundown_take_files(saving->profile, files, &capture->warnings);
    if (methods && saving->needs_method_rundown)
        rundown_take_methods(saving->profile, saving->profile->has_stacks ? &saving->targets : &saving->surveyed,
                             methods, &asked, &capture->warnings);
    free(files);
    free(kernel);
    free(methods);
}

static void add_image_ids(struct saving *saving)
{
    struct capture *capture = saving->capture;
    struct string_list names = {0}, paths = {0};
    struct log_set logs = {0};
    struct error err = {0};
    char *path = path_join(capture->folder, "trace.kernel-ids.etl");
    bool ok = path ? folder_list(capture->folder, &names, &err) : error_no_memory(&err);
    for (size_t i = 0; ok && i < names.count; i++)
        if (text_ends_with(names.items[i], ".etl"))
            ok = string_list_addf(&paths, "%s\\%s", capture->folder, names.items[i]) || error_no_memory(&err);
    if (!ok || !log_set_open(&logs, &paths, &err) ||
        !image_ids_write(logs.sources, logs.count, &saving->targets, saving->sample_interval, saving->profile->timeout,
                         path, &capture->warnings, &err))
        string_list_addf(&capture->warnings, "Native frames will have no symbols on another machine: %s.", err.message);
    log_set_close(&logs);
    string_list_free(&names);
    string_list_free(&paths);
    free(path);
}

void saving_write(struct saving *saving)
{
    struct capture *capture = saving->capture;
    if (capture->error.cause != CAUSE_NONE)
        return;
    if (!capture->coverage[SESSION_KERNEL].present)
        add_process_names(saving);
    take_rundowns(saving);
    struct string_list user_logs = {0};
    struct error err = {0};
    /* Logs that cannot be read back are still worth having. */
    if (place_logs(saving, &user_logs, &capture->error) && user_logs.count &&
        !add_missing_manifests(saving, &user_logs, &err) && capture->error.cause == CAUSE_NONE)
        string_list_addf(&capture->warnings, "The logs could not be read back to check their manifests: %s.",
                         err.message);
    string_list_free(&user_logs);
    if (capture->error.cause == CAUSE_NONE && capture->coverage[SESSION_KERNEL].present)
        add_image_ids(saving);
    if (capture->error.cause == CAUSE_NONE)
        scope_file_save(saving->ring_folder, &saving->targets, capture->folder, &capture->error);
    bounded_calls_name_unanswered(&capture->warnings);
}
