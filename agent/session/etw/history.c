#include "session/etw/history.h"

#include "base/array.h"
#include "base/text.h"
#include "session/etw/log_file.h"
#include <inttypes.h>
#include <stdlib.h>

#define OPEN_ENDING ".open.etl"
#define SEALED_ENDING ".etl"
/* Windows' own reader merges 64 files at most, and a snapshot has two recordings and a few more. */
#define MOST_SEGMENTS 27

static char *segment_path(const char *folder, enum session_kind kind, uint32_t number, const char *ending)
{
    return text_format("%s\\%s-%08" PRIu32 "%s", folder, session_kind_name(kind), number, ending);
}

char *etw_history_open_path(const char *folder, enum session_kind kind, uint32_t number)
{
    return segment_path(folder, kind, number, OPEN_ENDING);
}

bool etw_history_add(struct etw_history *history, struct segment segment, struct error *err)
{
    if (!segment.path || !ARRAY_RESERVE(history->segments, history->capacity, history->count + 1)) {
        free(segment.path);
        return error_no_memory(err);
    }
    history->segments[history->count++] = segment;
    return true;
}

bool etw_history_load(struct etw_history *history, struct error *err)
{
    if (!path_exists(history->folder))
        return true;
    const char *kind = session_kind_name(history->kind);
    struct string_list names = {0};
    bool loaded = folder_list(history->folder, &names, err);
    for (size_t i = 0; loaded && i < names.count; i++) {
        const char *name = names.items[i];
        if (!text_starts_with(name, kind) || name[strlen(kind)] != '-' || !text_ends_with(name, SEALED_ENDING))
            continue;
        struct segment segment = {
            .path = path_join(history->folder, name),
            .number = (uint32_t)strtoul(name + strlen(kind) + 1, NULL, 10),
            .is_sealed = !text_ends_with(name, OPEN_ENDING),
        };
        loaded = etw_history_add(history, segment, err);
    }
    string_list_free(&names);
    return loaded;
}

static void take_summary(struct segment *segment, const struct etl_log_summary *summary)
{
    segment->is_readable = summary->is_readable;
    segment->is_wrapped = summary->is_wrapped;
    segment->first = summary->complete_from;
    segment->last = summary->last;
    segment->events = summary->records;
}

/* The whole ring was flushed, so only before the repeats are gone does it show whether it reaches the last flush. */
static bool examine_flush(const struct etw_history *history, struct segment *segment, struct error *err)
{
    const struct segment *previous = segment > history->segments ? segment - 1 : NULL;
    struct etl_log_summary whole, news;
    char *ledger = text_format("%s\\%s.flushed", history->folder, session_kind_name(history->kind));
    bool examined = (ledger || error_no_memory(err)) && log_file_summarise(segment->path, &whole, err) &&
                    log_file_drop_repeats(segment->path, ledger, err) && log_file_summarise(segment->path, &news, err);
    free(ledger);
    if (!examined)
        return false;
    take_summary(segment, &whole);
    segment->events = news.records;
    if (previous && previous->is_readable && !segment->down_since && whole.complete_from <= previous->last) {
        segment->is_wrapped = false;
        segment->first = previous->last;
    }
    return true;
}

static bool examine_file(const struct etw_history *history, struct segment *segment, struct error *err)
{
    struct etl_log_summary summary;
    if (!log_file_summarise(segment->path, &summary, err))
        return false;
    take_summary(segment, &summary);
    if (history->is_inherited) {
        /* A header may count from the start of the session, so only the newest is added up. */
        bool is_newest = segment == &history->segments[history->count - 1];
        segment->events_lost = GREATER(segment->events_lost, is_newest ? summary.events_lost : 0);
        segment->buffers_lost = GREATER(segment->buffers_lost, is_newest ? summary.buffers_lost : 0);
    }
    return summary.is_readable || error_set(err, CAUSE_DAMAGED, "%s is not a readable ETL file", segment->path);
}

static void mark_sealed(const struct etw_history *history, struct segment *segment)
{
    char *sealed = segment_path(history->folder, history->kind, segment->number, SEALED_ENDING);
    if (sealed && path_rename(segment->path, sealed, NULL)) {
        free(segment->path);
        segment->path = sealed;
    } else {
        free(sealed);
    }
    segment->is_sealed = true;
}

static bool seal(const struct etw_history *history, struct segment *segment, struct error *err)
{
    struct file_info info;
    bool sealed = path_describe(segment->path, &info, err) && log_file_trim(segment->path, err) &&
                  (history->is_inherited || log_file_align_clock(segment->path, err)) &&
                  (history->is_in_memory ? examine_flush(history, segment, err) : examine_file(history, segment, err));
    if (sealed)
        mark_sealed(history, segment);
    return sealed;
}

static void examine(const struct etw_history *history, struct segment *segment, int64_t deadline,
                    struct string_list *warnings)
{
    const char *kind = session_kind_name(history->kind);
    struct error err = {0};
    if (!segment->is_sealed && !log_file_wait_released(segment->path, deadline))
        string_list_addf(warnings, "ETW had not closed a %s file in time; it was copied as it was.", kind);
    else if (!segment->is_sealed)
        seal(history, segment, &err);
    /* A file that could not be tidied is still worth saving. */
    if (!segment->is_readable && !examine_file(history, segment, &err))
        string_list_addf(warnings, "A %s file is left out: %s.", kind, err.message);
    struct file_info info = {0};
    path_describe(segment->path, &info, NULL);
    segment->bytes = info.size;
    segment->is_examined = true;
}

void etw_history_seal(struct etw_history *history, int64_t deadline, struct string_list *warnings)
{
    for (size_t i = 0; i < history->count; i++)
        if (!history->segments[i].is_examined)
            examine(history, &history->segments[i], deadline, warnings);
}

size_t etw_history_start(const struct etw_history *history, uint32_t newest, uint64_t newer_bytes)
{
    if (history->is_inherited)
        return 0;
    size_t end = history->count;
    while (end > 0 && history->segments[end - 1].number > newest)
        end--;
    /* Rundown has a budget of its own, so that a burst of it never pushes an incident out. */
    uint64_t ordinary = newer_bytes, rundown = 0;
    size_t start = end;
    while (start > 0 && end - start < MOST_SEGMENTS && ordinary < history->size && rundown < 2 * history->size) {
        const struct segment *segment = &history->segments[start - 1];
        if (start < end && segment->number + 1 != segment[1].number)
            break;
        *(segment->is_rundown ? &rundown : &ordinary) += segment->is_wrapped ? history->size : segment->bytes;
        start--;
    }
    return start;
}

void etw_history_prune(struct etw_history *history, size_t start)
{
    size_t last_rundown = SIZE_MAX, kept = 0;
    for (size_t i = 0; i < history->count && history->kind == SESSION_KERNEL; i++)
        if (history->segments[i].is_rundown)
            last_rundown = i;
    for (size_t i = 0; i < history->count; i++) {
        /* One that cannot be removed now, because a scanner holds it, is tried again. */
        if (i < start && i != last_rundown && path_remove(history->segments[i].path, NULL))
            free(history->segments[i].path);
        else
            history->segments[kept++] = history->segments[i];
    }
    history->count = kept;
}

bool etw_history_remove_oldest(struct etw_history *history, struct error *err)
{
    if (!path_remove(history->segments[0].path, err))
        return false;
    free(history->segments[0].path);
    memmove(history->segments, history->segments + 1, --history->count * sizeof *history->segments);
    return true;
}

void etw_history_free(struct etw_history *history)
{
    for (size_t i = 0; i < history->count; i++)
        free(history->segments[i].path);
    free(history->segments);
    history->segments = NULL;
    history->count = history->capacity = 0;
}
