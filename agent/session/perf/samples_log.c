/* What the chunks repeat is written once. The kernel's functions are named here, so that the agent need not hold their
 * table while it records. */
#include "session/perf/samples_log.h"
#include "base/array.h"
#include "base/id_map.h"
#include "base/units.h"
#include "format/samples/events.h"
#include "format/tracedat/kallsyms.h"
#include "os/boot.h"
#include "os/file.h"
#include <stdlib.h>
#include <xxhash.h>

#define MAX_KALLSYMS_SIZE (64 * MEGABYTE)
#define MAX_FUNCTION_SIZE (256 * KILOBYTE)
#define WRITE_SIZE (256 * KILOBYTE)

struct samples_log {
    struct ring_view *view;
    struct feed_output *output;
    struct file file;
    struct buffer pending, kallsyms_text, payload;
    struct kallsyms kallsyms;
    bool has_read_kallsyms;
    struct id_map written;
    struct sample_record record;
    uint8_t chunk[RING_MAX_CHUNK];
};

static void read_kallsyms(struct samples_log *log)
{
    log->has_read_kallsyms = true;
    struct buffer boot = {0};
    struct error err = {CAUSE_DENIED, "/proc/kallsyms hides its addresses; see the sysctl kernel.kptr_restrict"};
    if (!(ring_view_kept(log->view, SAMPLES_BOOT_KEY, &boot, NULL) && strcmp(buffer_text(&boot), boot_id().text) == 0))
        error_set(&err, CAUSE_MISSING, "the machine has been restarted since");
    else if (file_read_whole("/proc/kallsyms", MAX_KALLSYMS_SIZE, &log->kallsyms_text, &err) &&
             !kallsyms_parse(buffer_text(&log->kallsyms_text), &log->kallsyms))
        kallsyms_free(&log->kallsyms);
    if (log->kallsyms.count == 0)
        string_list_addf(log->output->warnings, "The kernel's frames in CPU samples have no names: %s.", err.message);
    buffer_free(&boot);
}

static void add_event(struct samples_log *log, enum sample_type type, const struct event *event)
{
    sample_record_append(&log->pending, type, event);
    log->output->coverage.events++;
    log->output->coverage.last = GREATER(log->output->coverage.last, event->time);
}

static void name_kernel_frames(struct samples_log *log, const struct event *sample)
{
    for (size_t i = 0; i < sample->frame_count && sample->frames[i] >> 63; i++) {
        if (!log->has_read_kallsyms)
            read_kallsyms(log);
        struct kernel_symbol *symbol = kallsyms_find(&log->kallsyms, sample->frames[i] - (i > 0));
        if (!symbol || symbol->is_used)
            continue;
        symbol->is_used = true;
        bool is_last = symbol + 1 == log->kallsyms.symbols + log->kallsyms.count;
        buffer_clear(&log->payload);
        buffer_append_u64(&log->payload, symbol->address);
        buffer_append_u64(&log->payload,
                          is_last ? MAX_FUNCTION_SIZE : LESSER(symbol[1].address - symbol->address, MAX_FUNCTION_SIZE));
        buffer_append(&log->payload, symbol->name, symbol->name_size);
        buffer_append_u8(&log->payload, '\0');
        log->pending.failed |= log->payload.failed;
        add_event(log, SAMPLE_SYMBOL,
                  &(struct event){.time = sample->time,
                                  .payload = log->payload.data,
                                  .payload_size = (uint32_t)log->payload.size,
                                  .pid = EVENT_NO_ID,
                                  .tid = EVENT_NO_ID,
                                  .cpu = EVENT_NO_ID});
    }
}

static bool write_pending(struct samples_log *log, struct error *err)
{
    if (log->pending.failed)
        return error_no_memory(err);
    if (log->pending.size && !log->file.path) {
        char *path = path_join(log->output->folder, SAMPLES_FILE);
        bool is_open = path ? file_open(path, FILE_MODE_NEW, &log->file, err) : error_no_memory(err);
        free(path);
        if (!is_open || !file_write(&log->file, SAMPLES_MAGIC, SAMPLES_MAGIC_SIZE, err))
            return false;
    }
    size_t size = log->pending.size;
    log->pending.size = 0;
    return !size || file_write(&log->file, log->pending.data, size, err);
}

static bool take_chunk(struct samples_log *log, const struct ring_chunk *chunk, struct error *err)
{
    log->output->coverage.lost[LOSS_KERNEL] += chunk->stream;
    if (!ring_view_read(log->view, log->chunk, err))
        return false;
    const struct event *event = &log->record.event;
    for (struct cursor records = cursor_over(log->chunk, chunk->size); cursor_left(&records);) {
        if (!sample_record_take(&records, &log->record))
            return error_set(err, CAUSE_DAMAGED, "a chunk of the ring's CPU samples cannot be read");
        if (log->record.type == SAMPLE_MODULE || log->record.type == SAMPLE_SYMBOL) {
            uint64_t hash = XXH3_64bits_withSeed(event->payload, event->payload_size, event->pid);
            if (id_map_get(&log->written, hash))
                continue;
            id_map_put(&log->written, hash, log); /* If this fails, it is written again. */
        }
        name_kernel_frames(log, event);
        add_event(log, log->record.type, event);
    }
    return log->pending.size < WRITE_SIZE || write_pending(log, err);
}

bool samples_log_write(struct ring_view *view, struct feed_output *output, struct error *err)
{
    struct samples_log *log = calloc(1, sizeof *log);
    if (!log)
        return error_no_memory(err);
    log->view = view;
    log->output = output;
    bool ok = true;
    struct ring_chunk chunk;
    for (uint64_t position = 0; ok && ring_view_next(view, &position, &chunk);)
        ok = chunk.kind != FEED_PERF || take_chunk(log, &chunk, err);
    ok = ok && write_pending(log, err);
    file_close(&log->file);
    kallsyms_free(&log->kallsyms);
    id_map_free(&log->written, NULL);
    buffer_free(&log->pending);
    buffer_free(&log->kallsyms_text);
    buffer_free(&log->payload);
    free(log);
    return ok;
}
