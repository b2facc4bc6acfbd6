#include "session/etw/image_ids.h"

#include "base/array.h"
#include "base/cursor.h"
#include "base/id_map.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/unicode.h"
#include "format/etl/kernel_layouts.h"
#include "format/etl/merge.h"
#include "format/etl/stack_walks.h"
#include "format/pe/image.h"
#include "os/clock.h"
#include "session/etw/log_file.h"

#include <stdlib.h>
#include <xxhash.h>

#define MOST_IMAGES 200000
#define GROUP_IMAGE 0x14
#define GROUP_SAMPLES 0x0F
enum { IMAGE_UNLOAD = 2, IMAGE_DC_START = 3, IMAGE_DC_STOP = 4, IMAGE_LOAD = 10 };
enum { OPCODE_IMAGE_ID = 0, OPCODE_PDB_ID = 36, OPCODE_SAMPLING_END = 74 };
enum { IMAGE_PID_AT = 16, IMAGE_CHECKSUM_AT = 20, IMAGE_PATH_AT = 56, WALK_PID_AT = 8 };

static const struct guid image_id_class = ETL_GUID(0xb3e675d7, 0x2554, 0x4f18, 0x830b, 0x2762732560de);

/* An event that tells of an image in a process. */
struct mention {
    int64_t raw_time;
    uint64_t base, size;
    uint32_t pid, checksum;
    size_t path_at;
};

struct image_file {
    bool is_read;
    struct pe_identity identity;
};

struct survey {
    struct mention *mentions;
    size_t count, capacity;
    struct buffer paths;
    struct id_map wanted_pids, files;
    int64_t raw_last, deadline;
    bool is_late;
};

static bool tells_of_image(const struct etl_record *record)
{
    struct guid image_class = etl_kernel_class(GROUP_IMAGE, 0);
    uint8_t opcode = record->opcode;
    return (opcode == IMAGE_LOAD || (opcode >= IMAGE_UNLOAD && opcode <= IMAGE_DC_STOP)) && record->version >= 2 &&
           record->pointer_size == 8 && record->payload.size >= IMAGE_PATH_AT + 2 &&
           guid_equal(&record->provider, &image_class);
}

static bool take_record(struct survey *survey, const struct etl_record *record)
{
    const uint8_t *payload = record->payload.data;
    survey->raw_last = record->raw_time;
    if (record->stack.size)
        return id_map_put(&survey->wanted_pids, record->pid, survey);
    if (etl_is_stack_walk(record) && record->payload.size >= WALK_PID_AT + sizeof(uint32_t))
        return id_map_put(&survey->wanted_pids, load_u32(payload + WALK_PID_AT), survey);
    if (!tells_of_image(record) || survey->count == MOST_IMAGES)
        return true;
    if (!ARRAY_RESERVE(survey->mentions, survey->capacity, survey->count + 1))
        return false;
    survey->mentions[survey->count++] = (struct mention){record->raw_time,
                                                         load_u64(payload),
                                                         load_u64(payload + 8),
                                                         load_u32(payload + IMAGE_PID_AT),
                                                         load_u32(payload + IMAGE_CHECKSUM_AT),
                                                         survey->paths.size};
    utf8_append_from_utf16(&survey->paths, payload + IMAGE_PATH_AT, (record->payload.size - IMAGE_PATH_AT) / 2);
    buffer_append_u8(&survey->paths, 0);
    return !survey->paths.failed;
}

static bool take_logs(struct survey *survey, const struct etl_log *logs, size_t count, struct error *err)
{
    struct etl_merge *merge = etl_merge_create(logs, count, err);
    enum read_result result = merge ? READ_EVENT : READ_FAILED;
    struct etl_record record;
    const struct etl_log *log;
    while (result == READ_EVENT && (result = etl_merge_next(merge, &record, &log, err)) == READ_EVENT)
        if (!take_record(survey, &record) && !error_no_memory(err))
            result = READ_FAILED;
    etl_merge_free(merge);
    return result == READ_END;
}

/* The path is the kernel's. One on a share is left alone, since the agent uses no network. */
static bool identify(const char *path, struct pe_identity *out)
{
    bool has_letter = text_starts_with(path, "\\??\\") && glob_match("?:\\*", path + 4);
    bool is_local = glob_match("\\Device\\Harddisk*", path) || glob_match("\\SystemRoot\\*", path);
    char *name = has_letter ? text_copy(path + 4) : is_local ? text_format("\\\\?\\GLOBALROOT%s", path) : NULL;
    struct log_file file = {0};
    bool is_read = name && log_file_open(name, &file, NULL) && pe_identify(&file.source, out);
    log_file_close(&file);
    free(name);
    return is_read;
}

/* NULL unless the file is still the one that was loaded. */
static const struct pe_identity *identity_of(struct survey *survey, const struct mention *image)
{
    const char *path = (const char *)survey->paths.data + image->path_at;
    uint64_t key = XXH3_64bits(path, strlen(path));
    struct image_file *file = id_map_get(&survey->files, key);
    if (!file) {
        if ((survey->is_late |= clock_now() > survey->deadline) || !(file = calloc(1, sizeof *file)) ||
            !id_map_put(&survey->files, key, file)) {
            free(file);
            return NULL;
        }
        file->is_read = identify(path, &file->identity);
    }
    return file->is_read && file->identity.checksum == image->checksum && file->identity.size == image->size
               ? &file->identity
               : NULL;
}

static void add_ids(struct log_writer *writer, const struct mention *image, const struct pe_identity *identity,
                    const char *path)
{
    struct buffer payload = {0};
    buffer_append_u64(&payload, image->base);
    buffer_append_u64(&payload, image->size);
    buffer_append_u32(&payload, image->pid);
    buffer_append_u32(&payload, identity->timestamp);
    utf16_append_from_utf8(&payload, path_name(path));
    buffer_append_u16(&payload, 0);
    log_writer_add(writer, &image_id_class, OPCODE_IMAGE_ID, image->raw_time, image->pid, &payload);
    buffer_clear(&payload);
    buffer_append_u64(&payload, image->base);
    buffer_append_u32(&payload, image->pid);
    buffer_append(&payload, &identity->pdb_guid, sizeof identity->pdb_guid);
    buffer_append_u32(&payload, identity->pdb_age);
    buffer_append(&payload, identity->pdb_path, strlen(identity->pdb_path) + 1);
    if (identity->has_pdb)
        log_writer_add(writer, &image_id_class, OPCODE_PDB_ID, image->raw_time, image->pid, &payload);
    buffer_free(&payload);
}

/* PerfView ties an id to an image by their equal times alone, so images that share a time get none. */
static void add_images(struct survey *survey, struct log_writer *writer)
{
    for (size_t i = 0; i < survey->count; i++) {
        const struct mention *image = &survey->mentions[i];
        bool shares_time = (i > 0 && image[-1].raw_time == image->raw_time) ||
                           (i + 1 < survey->count && image[1].raw_time == image->raw_time);
        const struct pe_identity *identity =
            !shares_time && id_map_get(&survey->wanted_pids, image->pid) ? identity_of(survey, image) : NULL;
        if (identity)
            add_ids(writer, image, identity, (const char *)survey->paths.data + image->path_at);
    }
}

/* Windows tells the rate when sampling begins, which a ring soon overwrites. */
static void add_sample_interval(struct log_writer *writer, ULONG interval, int64_t raw_time)
{
    struct buffer payload = {0};
    struct guid samples_class = etl_kernel_class(GROUP_SAMPLES, 0);
    buffer_append(&payload, (const ULONG[]){0, interval, interval}, 3 * sizeof interval);
    log_writer_add(writer, &samples_class, OPCODE_SAMPLING_END, raw_time, EVENT_NO_ID, &payload);
    buffer_free(&payload);
}

/* Damage is for the snapshot's readers to tell. Returns how many can be read. */
static size_t open_logs(struct byte_source *const *sources, size_t count, struct etl_log *logs)
{
    struct reader notes = {0};
    size_t opened = 0;
    for (size_t i = 0; i < count; i++) {
        if (etl_log_open(&logs[opened], sources[i], NULL) && etl_log_index(&logs[opened], &notes, NULL))
            opened++;
        else
            etl_log_close(&logs[opened]);
    }
    string_list_free(&notes.warnings);
    return opened;
}

bool image_ids_write(struct byte_source *const *sources, size_t log_count, const struct process_choice *targets,
                     ULONG sample_interval, int64_t timeout, const char *path, struct string_list *warnings,
                     struct error *err)
{
    struct survey survey = {0};
    struct log_writer writer = {0};
    struct etl_log *logs = calloc(log_count + 1, sizeof *logs);
    if (!logs)
        return error_no_memory(err);
    size_t count = open_logs(sources, log_count, logs), kernel = 0;
    while (kernel < count && !(logs[kernel].header.mode & ETL_MODE_SYSTEM_LOGGER))
        kernel++;
    bool ok = id_map_put(&survey.wanted_pids, 0, &survey);
    for (size_t i = 0; i < targets->count; i++)
        ok &= id_map_put(&survey.wanted_pids, targets->pids[i], &survey);
    if ((ok || error_no_memory(err)) && kernel < count &&
        (ok = take_logs(&survey, logs, count, err) && log_writer_begin(&writer, logs[kernel].source, err))) {
        survey.deadline = time_add(clock_now(), timeout);
        add_images(&survey, &writer);
        if (sample_interval)
            add_sample_interval(&writer, sample_interval, survey.raw_last);
        ok = log_writer_save(&writer, path, err);
    }
    if (survey.is_late)
        string_list_add(warnings,
                        "Some images have no ids, since their files took longer than snapshots.timeout to read.");
    while (count > 0)
        etl_log_close(&logs[--count]);
    free(logs);
    free(survey.mentions);
    buffer_free(&survey.paths);
    buffer_free(&writer.bytes);
    id_map_free(&survey.wanted_pids, NULL);
    id_map_free(&survey.files, free);
    return ok;
}
