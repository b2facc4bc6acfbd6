#include "redact/redact.h"
#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "format/formats.h"
#include "redact/copying.h"
#include "redact/logs.h"
#include "redact/payload.h"
#include "redact/text_files.h"
#include "snapshot/store.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#define MAX_TEXT_FILE (512 * MEGABYTE)
#define STAND_INS_WARNING "This is a redacted copy: names, ids and other free text are stand-ins."

enum content {
    CONTENT_NETTRACE,
    CONTENT_TRACEDAT,
    CONTENT_ETL,
    CONTENT_LINES,
    CONTENT_SAMPLES,
    CONTENT_ETL_NAMES,
    CONTENT_TEXT,
    CONTENT_MEMORY,
    CONTENT_MANIFEST,
};

struct copy {
    const struct redact_request *request;
    enum content *contents; /* For each file. */
    struct cleaner cleaner;
    struct etl_trace trace;
    struct reader trace_notes;
    struct buffer text;

    struct bundle *bundle;
    json_t *manifest, *left_out, *notes;
    struct byte_sink sink;
    XXH3_state_t *checksum; /* Of the file being written. */
    uint64_t bytes_done, bytes_in_all;
};

static bool is_learning(const struct copy *copy)
{
    return copy->cleaner.secrets.is_learning;
}

static bool write_to_copy(struct byte_sink *sink, const void *data, size_t size, struct error *err)
{
    struct copy *copy = CONTAINER_OF(sink, struct copy, sink);
    copy->bytes_done += size;
    copy->request->tell(copy->request->context, LESSER((double)copy->bytes_done / (double)(copy->bytes_in_all + 1), 1));
    if (is_learning(copy) || size == 0)
        return true;
    XXH3_64bits_update(copy->checksum, data, size);
    return bundle_spool_append(copy->bundle, data, size, err);
}

/* The place of a name in an array of names, or of objects that have one; else SIZE_MAX. */
static size_t find_name(const json_t *array, const char *name)
{
    size_t index;
    const json_t *entry;
    json_array_foreach (array, index, entry)
        if (strcmp(json_is_string(entry) ? json_string_value(entry) : json_text_of(entry, "name"), name) == 0)
            return index;
    return SIZE_MAX;
}

static json_t *part_of(const json_t *manifest, const char *name)
{
    size_t index;
    json_t *part;
    json_array_foreach (json_object_get(manifest, "parts"), index, part)
        if (find_name(json_object_get(part, "files"), name) != SIZE_MAX)
            return part;
    return NULL;
}

static enum content content_of(const struct input *input, const struct redact_file *file)
{
    const json_t *manifest = input_manifest(input);
    const struct bundle *bundle = input_bundle(input);
    bool is_named = bundle->is_one_log && file->source == &bundle->files[0]->source;
    if (strcmp(json_text_of(part_of(manifest, file->name), "sensitivity"), "memory") == 0)
        return CONTENT_MEMORY;
    if (manifest && strcmp(file->name, SNAPSHOT_MANIFEST) == 0)
        return CONTENT_MANIFEST;
    if (!is_named && bundle_name_describes_etl(file->name))
        return CONTENT_ETL_NAMES;
    uint8_t head[READER_HEAD_SIZE];
    size_t size = (size_t)LESSER(file->source->size, sizeof head);
    if (strchr(file->name, '/') || !file->source->read_at(file->source, 0, head, size, NULL))
        return CONTENT_TEXT;
    bool may_be_lines = !manifest && strcmp(file->name, SNAPSHOT_MANIFEST) != 0;
    return nettrace_recognise(head, size)                                                       ? CONTENT_NETTRACE
           : tracedat_recognise(head, size)                                                     ? CONTENT_TRACEDAT
           : samples_recognise(head, size)                                                      ? CONTENT_SAMPLES
           : etl_recognise(head, size)                                                          ? CONTENT_ETL
           : glob_match("*.jsonl", file->name) || (may_be_lines && jsonl_recognise(head, size)) ? CONTENT_LINES
                                                                                                : CONTENT_TEXT;
}

static size_t gather(const struct copy *copy, enum content content, struct byte_source **sources)
{
    size_t count = 0;
    for (size_t i = 0; i < copy->request->file_count; i++)
        if (copy->contents[i] == content)
            sources[count++] = copy->request->files[i].source;
    return count;
}

/* The files of a trace describe each other's events. If none can be read, each is left out in its turn. */
static bool open_etl_trace(struct copy *copy, struct error *err)
{
    struct byte_source **sources = calloc(copy->request->file_count + 1, sizeof *sources);
    if (!sources)
        return error_no_memory(err);
    size_t logs = gather(copy, CONTENT_ETL, sources), names = gather(copy, CONTENT_ETL_NAMES, sources + logs);
    copy->trace.notes = &copy->trace_notes;
    bool ok = logs == 0 || etl_trace_open(&copy->trace, sources, logs, sources + logs, names, NULL, err) ||
              err->cause == CAUSE_DAMAGED;
    free(sources);
    return ok;
}

static bool write_etl(struct copy *copy, struct byte_source *source, struct error *err)
{
    for (size_t i = 0; copy->trace.merge && i < copy->trace.log_count; i++)
        if (copy->trace.logs[i].source == source)
            return clean_etl(&copy->cleaner, &copy->trace, &copy->trace.logs[i], &copy->sink, err);
    return error_set(err, CAUSE_DAMAGED, "it cannot be read");
}

static bool write_lines(struct copy *copy, enum content content, struct byte_source *source, struct error *err)
{
    struct reader *reader = NULL;
    bool ok = (content == CONTENT_ETL ? etl_open(&source, 1, NULL, 0, &reader, err)
                                      : (content == CONTENT_NETTRACE   ? nettrace_open
                                         : content == CONTENT_TRACEDAT ? tracedat_open
                                         : content == CONTENT_SAMPLES  ? samples_open
                                                                       : jsonl_open)(source, &reader, err)) &&
              clean_as_lines(&copy->cleaner, reader, &copy->sink, err);
    for (size_t i = 0; reader && i < reader->warnings.count; i++)
        input_warn(copy->request->input, "%s", reader->warnings.items[i]);
    reader_close(reader);
    return ok;
}

static bool write_text(struct copy *copy, const struct redact_file *file, struct error *err)
{
    if (file->source->size > MAX_TEXT_FILE)
        return error_set(err, CAUSE_DAMAGED, "it is larger than %s", size_text(MAX_TEXT_FILE).text);
    if (!load_bytes(file->source, 0, (size_t)file->source->size, &copy->text, err))
        return false;
    const char *fault = clean_text_file(&copy->cleaner, file->name, copy->text.data, copy->text.size);
    return fault ? error_set(err, CAUSE_DAMAGED, "%s", fault)
                 : write_to_copy(&copy->sink, copy->text.data, copy->text.size, err);
}

static bool write_content(struct copy *copy, enum content content, const struct redact_file *file, struct error *err)
{
    switch (content) {
    case CONTENT_NETTRACE:
        return clean_nettrace(&copy->cleaner, file->source, &copy->sink, err);
    case CONTENT_TRACEDAT:
        return clean_tracedat(&copy->cleaner, file->source, &copy->sink, err);
    case CONTENT_ETL:
        return write_etl(copy, file->source, err);
    case CONTENT_LINES:
        return write_lines(copy, content, file->source, err);
    case CONTENT_SAMPLES: /* These two hold only numbers and the names of code, whose words may then stay elsewhere. */
    case CONTENT_ETL_NAMES:
        if (content == CONTENT_SAMPLES && is_learning(copy) && copy->cleaner.redacts)
            return write_lines(copy, content, file->source, err);
        return copy_bytes(file->source, 0, file->source->size, &copy->sink, err);
    case CONTENT_MEMORY:
        return error_set(err, CAUSE_DAMAGED, "it holds a process's memory");
    default:
        return write_text(copy, file, err);
    }
}

/* An attachment is named after the user's file. The others' names are the agent's, or were given as the INPUT. */
static char *name_in_copy(struct copy *copy, const char *name, const char *suffix)
{
    char *text = text_format("%s%s", name, suffix);
    if (text && text_starts_with(text, SNAPSHOT_ATTACHMENTS "/"))
        clean_text(&copy->cleaner, (struct field_class){KIND_PROSE, SECRECY_NONE},
                   (struct span){text + strlen(SNAPSHOT_ATTACHMENTS), strchr(text, 0)});
    for (char *star = text;
         star && !is_learning(copy) && strcmp(text, name) != 0 && (star = strchr(star, SECRET_MASK));)
        *star = '_';
    while (text && bundle_find(copy->bundle, text)) {
        char *longer = text_format("%s_", text);
        free(text);
        text = longer;
    }
    return text;
}

static bool was_damaged(const struct input *input, const struct byte_source *source)
{
    const struct string_list *warnings = input_warnings(input);
    for (size_t i = 0; i < warnings->count; i++)
        if (text_starts_with(warnings->items[i], source->name) && warnings->items[i][strlen(source->name)] == ':' &&
            strstr(warnings->items[i], "but") && strstr(warnings->items[i], "was saved with"))
            return true;
    return false;
}

/* `copied` is NULL for a file that is left out. One that did not match its checksum still does not. */
static void update_manifest(struct copy *copy, const struct redact_file *file, const struct bundle_file *copied)
{
    json_t *files = json_object_get(copy->manifest, "files");
    json_t *names = json_object_get(part_of(copy->manifest, file->name), "files");
    size_t in_files = find_name(files, file->name), in_part = find_name(names, file->name);
    if (!copied) {
        json_array_remove(files, in_files);
        json_array_remove(names, in_part);
        return;
    }
    char digits[17];
    snprintf(digits, sizeof digits, "%016" PRIx64,
             was_damaged(copy->request->input, file->source) ? 0 : (uint64_t)XXH3_64bits_digest(copy->checksum));
    json_array_set_new(names, in_part, json_repaired_string(copied->name));
    json_array_set_new(files, in_files,
                       json_pack("{so sI ss}", "name", json_repaired_string(copied->name), "bytes",
                                 (json_int_t)copied->source.size, "xxh3", digits));
}

/* Makes a file of what was written since `start`. Its path is for messages, which a report holds. */
static bool keep_file(struct copy *copy, const struct redact_file *file, const char *name, uint64_t start,
                      struct error *err)
{
    struct bundle_file *copied = bundle_add(
        copy->bundle, name, copy->cleaner.redacts || strcmp(name, file->name) != 0 ? name : file->source->name,
        copy->bundle->spool_size - start);
    if (!copied)
        return error_no_memory(err);
    copied->spool_offset = start;
    copied->source.read_at = bundle_read_spooled;
    update_manifest(copy, file, copied);
    return true;
}

static void add_sentence(json_t *list, char *sentence)
{
    json_array_append_new(list, sentence ? json_repaired_string(sentence) : NULL);
    free(sentence);
}

static void leave_out(struct copy *copy, const struct redact_file *file, const char *name, const char *why)
{
    why = text_starts_with(why, file->source->name) ? "it cannot be read" : why;
    update_manifest(copy, file, NULL);
    json_array_append_new(copy->left_out,
                          json_pack("{so so}", "name", json_repaired_string(name), "why", json_repaired_string(why)));
    add_sentence(copy->notes, text_format("%s cannot be cleaned and is left out: %s", name, why));
}

static void start_file(struct copy *copy, uint64_t start)
{
    copy->bundle->spool_size = start;
    XXH3_64bits_reset(copy->checksum);
}

static bool add_file(struct copy *copy, enum content content, const struct redact_file *file, struct error *err)
{
    uint64_t start = copy->bundle->spool_size;
    struct error fault = {0}, why_lines = {0};
    start_file(copy, start);
    bool is_written = write_content(copy, content, file, &fault);
    if (!is_written && fault.cause == CAUSE_TOO_NEW && content < CONTENT_LINES) {
        why_lines = fault;
        start_file(copy, start);
        is_written = write_lines(copy, content, file->source, &fault);
    }
    if (!is_written && fault.cause != CAUSE_DAMAGED && fault.cause != CAUSE_TOO_NEW)
        return error_set(err, fault.cause, "%s", fault.message);
    if (is_learning(copy))
        return true;
    char *name = name_in_copy(copy, file->name, is_written && why_lines.cause ? ".jsonl" : "");
    if (name && !is_written)
        leave_out(copy, file, name, fault.message);
    else if (name && why_lines.cause)
        add_sentence(copy->notes, text_format("%s is cleaned as event lines, since %s", file->name, why_lines.message));
    bool ok = name ? !is_written || keep_file(copy, file, name, start, err) : error_no_memory(err);
    free(name);
    return ok;
}

/* Gives the manifest cleaned, with any of its members that describe the files. NULL when out of memory. */
static json_t *cleaned_manifest(struct copy *copy)
{
    buffer_clear(&copy->text);
    json_append_compact(&copy->text, copy->manifest);
    if (copy->text.failed)
        return NULL;
    clean_json(&copy->cleaner, SCOPE_DOCUMENT,
               (struct span){(char *)copy->text.data, (char *)copy->text.data + copy->text.size});
    return json_loadb((const char *)copy->text.data, copy->text.size, JSON_ALLOW_NUL, NULL);
}

static bool add_manifest(struct copy *copy, const struct redact_file *file, struct error *err)
{
    json_t *manifest = cleaned_manifest(copy), *warnings = json_object_get(manifest, "warnings");
    if (manifest && !json_is_array(warnings))
        json_object_set_new(manifest, "warnings", warnings = json_array());
    json_object_set(manifest, "files", json_object_get(copy->manifest, "files"));
    json_array_extend(warnings, copy->notes);
    if (copy->cleaner.redacts)
        json_array_append_new(warnings, json_string(STAND_INS_WARNING));
    json_object_set_new(manifest, "cleaned", json_string(copy->cleaner.redacts ? "redacted" : "secrets"));
    char *text = json_dumps(manifest, JSON_INDENT(1));
    uint64_t start = copy->bundle->spool_size;
    bool ok = text ? write_to_copy(&copy->sink, text, strlen(text), err) && write_to_copy(&copy->sink, "\n", 1, err) &&
                         (is_learning(copy) || keep_file(copy, file, file->name, start, err))
                   : error_no_memory(err);
    free(text);
    json_decref(manifest);
    return ok;
}

static bool add_files(struct copy *copy, struct error *err)
{
    const struct redact_request *request = copy->request;
    const struct redact_file *manifest = NULL;
    for (size_t i = 0; i < request->file_count; i++) {
        if (copy->contents[i] == CONTENT_MANIFEST)
            manifest = &request->files[i];
        else if (!add_file(copy, copy->contents[i], &request->files[i], err))
            return false;
    }
    return (!manifest || add_manifest(copy, manifest, err)) &&
           (!cleaner_has_failed(&copy->cleaner) || error_no_memory(err));
}

static json_t *describe(const struct copy *copy)
{
    static const char *const titles[SECRET_KIND_COUNT] = {
        [SECRET_NAMED] = "passwords, tokens and keys",
        [SECRET_BY_FORM] = "keys of a known form",
        [SECRET_IN_URL] = "credentials in URLs",
        [SECRET_QUERY_VALUE] = "query values",
        [SECRET_HEADER] = "authorization headers and cookies",
        [SECRET_OF_HOOK] = "hooks' arguments and addresses",
        [SECRET_WRITTEN] = "written bytes",
        [SECRET_REPEATED] = "repeats of these",
    };
    const struct cleaner *cleaner = &copy->cleaner;
    json_t *removed = json_object();
    for (size_t kind = 0; kind < SECRET_KIND_COUNT; kind++)
        if (cleaner->secrets.removed[kind])
            json_object_set_new(removed, titles[kind], json_integer((json_int_t)cleaner->secrets.removed[kind]));
    if (cleaner->stand_ins.replaced)
        json_object_set_new(removed, "personal and free text", json_integer((json_int_t)cleaner->stand_ins.replaced));
    if (cleaner->of_others)
        json_object_set_new(removed, "events of other processes", json_integer((json_int_t)cleaner->of_others));
    if (cleaner->emptied)
        json_object_set_new(removed, "undecoded bytes", json_integer((json_int_t)cleaner->emptied));
    return json_pack("{so sO sO}", "removed", removed, "left_out", copy->left_out, "notes", copy->notes);
}

static bool begin(struct copy *copy, struct error *err)
{
    const struct redact_request *request = copy->request;
    copy->sink.write = write_to_copy;
    copy->contents = calloc(request->file_count + 1, sizeof *copy->contents);
    copy->bundle = calloc(1, sizeof *copy->bundle);
    copy->manifest = json_deep_copy(input_manifest(request->input));
    copy->left_out = json_array();
    copy->notes = json_array();
    copy->checksum = XXH3_createState();
    if (!copy->contents || !copy->bundle || !copy->left_out || !copy->notes || !copy->checksum ||
        (input_manifest(request->input) && !copy->manifest))
        return error_no_memory(err);
    start_file(copy, 0);
    copy->bundle->is_one_log = input_bundle(request->input)->is_one_log;
    for (size_t i = 0; i < request->file_count; i++) {
        copy->contents[i] = content_of(request->input, &request->files[i]);
        copy->bytes_in_all += copy->contents[i] == CONTENT_MEMORY ? 0 : 2 * request->files[i].source->size;
    }
    return cleaner_start(&copy->cleaner, request->replaces_text, err) && open_etl_trace(copy, err);
}

bool redact_input(const struct redact_request *request, struct input **out, json_t **account, struct error *err)
{
    struct copy *copy = calloc(1, sizeof *copy);
    if (!copy)
        return error_no_memory(err);
    copy->request = request;
    bool ok = begin(copy, err) && add_files(copy, err);
    cleaner_end_learning(&copy->cleaner);
    ok = ok && add_files(copy, err) && ((*account = describe(copy)) || error_no_memory(err));
    if (!ok)
        bundle_close(copy->bundle);
    else if (!(ok = input_open_bundle(input_path(request->input), copy->bundle, out, err)) &&
             json_array_size(copy->notes))
        error_set(err, CAUSE_DAMAGED, "%s", json_string_value(json_array_get(copy->notes, 0)));
    if (copy->trace.notes)
        etl_trace_close(&copy->trace);
    string_list_free(&copy->trace_notes.warnings);
    cleaner_free(&copy->cleaner);
    buffer_free(&copy->text);
    json_decref(copy->manifest);
    json_decref(copy->left_out);
    json_decref(copy->notes);
    XXH3_freeState(copy->checksum);
    free(copy->contents);
    free(copy);
    return ok;
}
