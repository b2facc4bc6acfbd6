#include "snapshot/input.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "format/formats.h"
#include "format/time_queue.h"
#include "snapshot/hosts.h"
#include "snapshot/input_place.h"
#include "snapshot/store.h"
#include <stdio.h>
#include <stdlib.h>

#define EVENTS_BETWEEN_REPORTS 16384

enum log_format { LOG_TRACEDAT, LOG_NETTRACE, LOG_SAMPLES, LOG_JSONL, LOG_ETL, LOG_ETL_MANIFEST, LOG_HOST, LOG_NONE };

struct log {
    struct reader *reader; /* NULL once it has ended. */
    const struct event *event;
    uint64_t size;
    enum log_format format;
};

struct input {
    char *path;
    struct bundle *bundle;
    json_t *manifest;
    struct hosts *hosts;      /* Each is a log. */
    enum log_format *formats; /* For each of the bundle's files. */
    bool is_damaged;
    struct string_list warnings;
    struct input_symbols symbols;
    bool is_code_survey;

    /* One pass. */
    struct log *logs;
    size_t log_count;
    struct byte_source **etl_sources;
    struct time_queue queue; /* order: the log's index. */
    struct log *current;     /* Its event is lent out, so it moves on only at the next call. */
    uint64_t lost[SESSION_KIND_COUNT], events;
    int64_t complete_from[SESSION_KIND_COUNT];

    void (*tell)(void *context, double done);
    void *tell_context;
    unsigned passes, passes_done;
};

static bool note_damage(struct input *input, const struct error *fault, struct error *err)
{
    input->is_damaged = true;
    if (fault->cause == CAUSE_MEMORY || !string_list_add_once(&input->warnings, fault->message))
        return error_no_memory(err);
    return true;
}

static enum log_format format_of(const struct bundle_file *file, const uint8_t *head, size_t size, bool is_named)
{
    if (tracedat_recognise(head, size))
        return LOG_TRACEDAT;
    if (nettrace_recognise(head, size))
        return LOG_NETTRACE;
    if (samples_recognise(head, size))
        return LOG_SAMPLES;
    if (etl_recognise(head, size))
        return LOG_ETL;
    /* Other JSON lies in folders too, exports among it. */
    bool may_be_lines =
        is_named || glob_match_part("*\"event\"*", (const char *)head, strcspn((const char *)head, "\n"));
    if (may_be_lines && jsonl_recognise(head, size))
        return LOG_JSONL;
    return glob_match("*.jsonl", file->name) ? LOG_JSONL : LOG_NONE;
}

static bool is_listed(const struct input *input, const struct bundle_file *file)
{
    size_t index;
    const json_t *entry;
    json_array_foreach (json_object_get(input->manifest, "files"), index, entry)
        if (strcmp(json_text_of(entry, "name"), file->name) == 0)
            return true;
    return false;
}

/* Such as a dump saved into the snapshot's folder, which would double every event. */
static bool is_stray(const struct input *input, const struct bundle_file *file)
{
    return json_array_size(json_object_get(input->manifest, "files")) > 0 && !is_listed(input, file);
}

static bool identify(struct input *input, size_t index, struct error *fault)
{
    struct bundle_file *file = input->bundle->files[index];
    bool is_named = input->bundle->is_one_log && index == 0;
    input->formats[index] = !is_named && bundle_name_describes_etl(file->name) ? LOG_ETL_MANIFEST : LOG_NONE;
    if (!is_named && (input->formats[index] != LOG_NONE || strchr(file->name, '/') || file->name[0] == '.'))
        return true;

    if (is_stray(input, file))
        return !bundle_name_is_log(file->name) ||
               string_list_addf(&input->warnings, "%s is not read, since the snapshot does not list it",
                                file->source.name) ||
               error_no_memory(fault);

    uint8_t head[READER_HEAD_SIZE + 1] = {0};
    size_t size = (size_t)LESSER(file->source.size, READER_HEAD_SIZE);
    bool must_be_log = is_named || bundle_name_is_log(file->name);
    if (!file->source.read_at(&file->source, 0, head, size, fault))
        return !must_be_log;
    input->formats[index] = format_of(file, head, size, is_named);
    if (input->formats[index] != LOG_NONE || !must_be_log)
        return true;
    if (size == 0)
        return error_set(fault, CAUSE_DAMAGED, "%s: offset 0: the file is empty", file->source.name);
    return error_set(fault, CAUSE_DAMAGED,
                     "%s: offset 0: not a log that flightrec reads (.etl, .nettrace, trace-cmd's .dat, "
                     "or .jsonl with one JSON object on each line)",
                     file->source.name);
}

static bool identify_files(struct input *input, struct error *err)
{
    if (!(input->formats = calloc(input->bundle->count + 1, sizeof *input->formats)))
        return error_no_memory(err);
    for (size_t i = 0; i < input->bundle->count; i++) {
        struct error fault = {0};
        if (!identify(input, i, &fault) && !note_damage(input, &fault, err))
            return false;
    }
    return true;
}

static bool end_log(struct input *input, struct log *log, struct error *err)
{
    const struct reader *reader = log->reader;
    input->is_damaged |= reader->damaged;
    for (size_t kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        input->lost[kind] += reader->lost[kind];
        input->complete_from[kind] = GREATER(input->complete_from[kind], reader->complete_from[kind]);
    }
    bool is_noted = string_list_merge(&input->warnings, &reader->warnings);
    reader_close(log->reader);
    log->reader = NULL;
    return is_noted || error_no_memory(err);
}

/* A log that fails part of the way ends there, and the others go on. */
static bool advance(struct input *input, struct log *log, struct error *err)
{
    struct error fault;
    fault.cause = CAUSE_NONE;
    enum read_result result = log->reader->ops->next(log->reader, &log->event, &fault);
    if (result == READ_EVENT)
        return true;
    return end_log(input, log, err) && (result == READ_END || note_damage(input, &fault, err));
}

static bool add_log(struct input *input, struct reader *reader, enum log_format format, uint64_t size,
                    struct error *err)
{
    size_t index = input->log_count++;
    struct log *log = &input->logs[index];
    *log = (struct log){.reader = reader, .size = size, .format = format};
    reader->is_code_survey = input->is_code_survey;
    if (!advance(input, log, err))
        return false;
    return !log->reader || time_queue_push(&input->queue, (struct timed_entry){log->event->time, index, 0}) ||
           error_no_memory(err);
}

static size_t gather(const struct input *input, enum log_format format, struct byte_source **sources, uint64_t *size)
{
    size_t count = 0;
    for (size_t i = 0; i < input->bundle->count; i++) {
        if (input->formats[i] == format) {
            sources[count++] = &input->bundle->files[i]->source;
            *size += input->bundle->files[i]->source.size;
        }
    }
    return count;
}

static bool open_etl_trace(struct input *input, struct error *err)
{
    struct byte_source **sources = calloc(input->bundle->count + 1, sizeof *sources);
    if (!sources)
        return error_no_memory(err);
    uint64_t size = 0;
    size_t logs = gather(input, LOG_ETL, sources, &size);
    size_t manifests = gather(input, LOG_ETL_MANIFEST, sources + logs, &size);
    input->etl_sources = sources;
    struct reader *reader = NULL;
    struct error fault = {0};
    if (logs == 0)
        return true;
    if (!etl_open(sources, logs, sources + logs, manifests, &reader, &fault))
        return note_damage(input, &fault, err);
    return add_log(input, reader, LOG_ETL, size, err);
}

static uint64_t size_of_logs(const struct input *input)
{
    uint64_t size = 0;
    for (size_t i = 0; i < input->log_count; i++)
        size += input->logs[i].size;
    return size;
}

static bool open_hosts(struct input *input, struct error *err)
{
    if (!(input->logs = calloc(hosts_count(input->hosts), sizeof *input->logs)))
        return error_no_memory(err);
    for (size_t i = 0; i < hosts_count(input->hosts); i++) {
        struct reader *reader = NULL;
        if (!hosts_open_reader(input->hosts, i, &reader, err) ||
            !add_log(input, reader, LOG_HOST, size_of_logs(input_member(input, i)), err))
            return false;
    }
    return true;
}

static bool open_logs(struct input *input, struct error *err)
{
    static bool (*const openers[])(struct byte_source *, struct reader **,
                                   struct error *) = {[LOG_TRACEDAT] = tracedat_open,
                                                      [LOG_NETTRACE] = nettrace_open,
                                                      [LOG_SAMPLES] = samples_open,
                                                      [LOG_JSONL] = jsonl_open};
    if (input->hosts)
        return open_hosts(input, err);
    if (!(input->logs = calloc(input->bundle->count + 1, sizeof *input->logs)))
        return error_no_memory(err);
    for (size_t i = 0; i < input->bundle->count; i++) {
        if (input->formats[i] >= COUNT_OF(openers) || (input->is_code_survey && input->formats[i] == LOG_TRACEDAT))
            continue;
        struct byte_source *source = &input->bundle->files[i]->source;
        struct reader *reader = NULL;
        struct error fault = {0};
        bool is_open = openers[input->formats[i]](source, &reader, &fault);
        if (!(is_open ? add_log(input, reader, input->formats[i], source->size, err) : note_damage(input, &fault, err)))
            return false;
    }
    return open_etl_trace(input, err);
}

static void close_logs(struct input *input)
{
    for (size_t i = 0; i < input->log_count; i++)
        reader_close(input->logs[i].reader);
    free(input->logs);
    free(input->etl_sources);
    time_queue_free(&input->queue);
    input->logs = input->current = NULL;
    input->etl_sources = NULL;
    input->log_count = 0;
    memset(input->lost, 0, sizeof input->lost);
}

static bool has_something_to_read(const struct input *input, struct error *err)
{
    if (input->log_count > 0 || input->manifest)
        return true;
    if (input->warnings.count > 0)
        return error_set(err, CAUSE_DAMAGED, "%s", input->warnings.items[0]);
    error_set(err, CAUSE_MISSING, "%s holds no log (.etl, .nettrace, .dat or .jsonl)", input->path);
    char *snapshots = path_join(input->path, SNAPSHOT_FOLDER);
    if (snapshots && path_exists(snapshots))
        error_advise(err, "for this agent's newest snapshot, give: latest --dir %s", input->path);
    free(snapshots);
    return false;
}

static bool load(struct input *input, struct error *err)
{
    struct error fault = {0};
    if (!input_load_manifest(input->bundle, &input->manifest, &fault)) {
        /* The logs decode without it. */
        if (fault.cause != CAUSE_DAMAGED)
            return error_set(err, fault.cause, "%s", fault.message);
        if (!note_damage(input, &fault, err))
            return false;
    }
    if (!input_check_files(input->bundle, input->path, input->manifest, &input->warnings, err))
        return false;
    input->is_damaged = input->warnings.count > 0;
    return identify_files(input, err) && open_logs(input, err) && has_something_to_read(input, err);
}

bool input_open_bundle(const char *path, struct bundle *bundle, struct input **out, struct error *err)
{
    struct input *input = calloc(1, sizeof *input);
    if (!input) {
        bundle_close(bundle);
        return error_no_memory(err);
    }
    input->bundle = bundle;
    if (!((input->path = text_copy(path)) ? load(input, err) : error_no_memory(err))) {
        input_close(input);
        return false;
    }
    *out = input;
    return true;
}

bool input_open_hosts(struct hosts *hosts, struct input **out, struct error *err)
{
    struct input *input = calloc(1, sizeof *input);
    if (!input) {
        hosts_free(hosts);
        return error_no_memory(err);
    }
    input->hosts = hosts;
    input->bundle = calloc(1, sizeof *input->bundle);
    input->manifest = hosts_manifest(hosts);
    input->path = text_copy(input_path(hosts_at(hosts, 0)->input));
    bool is_made = input->bundle && input->manifest && input->path;
    for (size_t i = 0; i < hosts_count(hosts); i++) {
        input->is_damaged |= input_member(input, i)->is_damaged;
        is_made = is_made && string_list_merge(&input->warnings, &input_member(input, i)->warnings);
    }
    if (!(is_made ? open_logs(input, err) : error_no_memory(err))) {
        input_close(input);
        return false;
    }
    *out = input;
    return true;
}

bool input_open(const char *name, const char *agent_dir, struct input **out, struct error *err)
{
    char *path = input_locate(name, agent_dir, err);
    struct bundle *bundle = NULL;
    bool is_open = path && bundle_open(path, &bundle, err) && input_open_bundle(path, bundle, out, err);
    free(path);
    return is_open;
}

void input_close(struct input *input)
{
    if (!input)
        return;
    close_logs(input);
    if (input->symbols.table)
        input->symbols.free(input->symbols.table);
    hosts_free(input->hosts);
    string_list_free(&input->warnings);
    json_decref(input->manifest);
    bundle_close(input->bundle);
    free(input->formats);
    free(input->path);
    free(input);
}

bool input_rewind(struct input *input, struct error *err)
{
    input->passes_done += input->queue.count == 0;
    close_logs(input);
    return open_logs(input, err);
}

uint64_t input_bytes_done(const struct input *input)
{
    uint64_t done = 0;
    for (size_t i = 0; i < input->log_count; i++) {
        const struct log *log = &input->logs[i];
        done += log->reader ? LESSER(log->reader->bytes_done, log->size) : log->size;
    }
    return done;
}

static void tell_progress(const struct input *input)
{
    uint64_t done = input_bytes_done(input), total = size_of_logs(input) + 1;
    input->tell(input->tell_context, LESSER(1, (input->passes_done + (double)done / (double)total) / input->passes));
}

enum read_result input_next(struct input *input, const struct event **event, struct error *err)
{
    struct log *last = input->current;
    input->current = NULL;
    if (last && !advance(input, last, err))
        return READ_FAILED;
    if (last && last->reader)
        time_queue_retime_first(&input->queue, last->event->time);
    else if (last)
        time_queue_pop(&input->queue);
    if (input->queue.count == 0)
        return READ_END;

    if (input->tell && ++input->events % EVENTS_BETWEEN_REPORTS == 0)
        tell_progress(input);
    input->current = &input->logs[input->queue.entries[0].order];
    *event = input->current->event;
    return READ_EVENT;
}

bool input_survey_code(const struct input *input, input_visitor *visit, void *context, struct error *err)
{
    struct input pass = {.bundle = input->bundle, .formats = input->formats, .is_code_survey = true};
    const struct event *event;
    enum read_result result = open_logs(&pass, err) ? READ_EVENT : READ_FAILED;
    while (result == READ_EVENT && (result = input_next(&pass, &event, err)) == READ_EVENT)
        if (!visit(context, event, err))
            result = READ_FAILED;
    close_logs(&pass);
    string_list_free(&pass.warnings);
    return result == READ_END;
}

struct input_symbols *input_symbols(struct input *input)
{
    return &input->symbols;
}

void input_warn(struct input *input, const char *format, ...)
{
    char text[sizeof((struct error *)NULL)->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    string_list_add_once(&input->warnings, text);
}

bool input_name_in_log(struct input *input, uint64_t address, struct buffer *out)
{
    const struct log *log = input->current;
    return log && log->reader->ops->name_frame && log->reader->ops->name_frame(log->reader, log->event, address, out);
}

bool input_is_in_agents_log(const struct input *input)
{
    return input->manifest && input->current && input->current->format == LOG_JSONL;
}

const struct event *input_current(const struct input *input)
{
    return input->current ? input->current->event : NULL;
}

const struct host *input_current_host(const struct input *input)
{
    return input->hosts && input->current ? hosts_at(input->hosts, (size_t)(input->current - input->logs)) : NULL;
}

struct hosts *input_hosts(const struct input *input)
{
    return input->hosts;
}

struct input *input_member(struct input *input, size_t index)
{
    if (!input->hosts)
        return index == 0 ? input : NULL;
    return index < hosts_count(input->hosts) ? hosts_at(input->hosts, index)->input : NULL;
}

void input_watch(struct input *input, unsigned passes, void (*tell)(void *context, double done), void *context)
{
    input->passes = passes;
    input->passes_done = 0;
    input->tell = tell;
    input->tell_context = context;
}

bool input_owns(const struct input *input, const struct bundle_file *file)
{
    if (is_listed(input, file))
        return true;
    for (size_t i = 0; i < input->bundle->count; i++)
        if (input->bundle->files[i] == file)
            return input->formats[i] != LOG_NONE || strcmp(file->name, SNAPSHOT_MANIFEST) == 0;
    return false;
}

const json_t *input_manifest(const struct input *input)
{
    return input->manifest;
}

bool input_is_damaged(const struct input *input)
{
    return input->is_damaged;
}

const struct string_list *input_warnings(const struct input *input)
{
    return &input->warnings;
}

uint64_t input_lost(const struct input *input, enum session_kind session)
{
    return input->lost[session];
}

int64_t input_complete_from(const struct input *input, enum session_kind session)
{
    return input->complete_from[session];
}

const char *input_path(const struct input *input)
{
    return input->path;
}

const struct bundle *input_bundle(const struct input *input)
{
    return input->bundle;
}
