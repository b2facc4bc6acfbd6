#include "session/etw/saving.h"

#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "session/etw/enabling.h"
#include "session/etw/kernel_flags.h"
#include "session/etw/log_file.h"
#include "session/etw/ring_folder.h"
#include <stdio.h>
#include <stdlib.h>

static bool cut(struct saving *saving, struct controller *controller, enum session_kind kind)
{
    struct error *err = &saving->cut_failures[kind];
    if (controller_cut(controller, kind, err))
        return true;
    char *warning = text_format("The %s ring could not be closed, so later events may have overwritten or be missing "
                                "from it: %s.",
                                session_kind_name(kind), err->message);
    if (warning)
        string_list_add_once(&saving->capture->warnings, warning);
    free(warning);
    return false;
}

void saving_begin(struct saving *saving, struct controller *controller)
{
    AcquireSRWLockExclusive(&controller->savings_lock);
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++)
        saving->pinned[kind] = controller->recordings[kind].file_switch.number;
    saving->next = controller->savings;
    controller->savings = saving;
    ReleaseSRWLockExclusive(&controller->savings_lock);
}

void saving_pin_quickly(struct saving *saving, struct controller *controller, enum session_kind kind)
{
    saving->is_pinned[kind] = file_switch_now(&controller->recordings[kind].file_switch, &saving->cut_failures[kind]);
}

void saving_pin(struct saving *saving, struct controller *controller)
{
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        recording_check(&controller->recordings[kind]);
        saving->is_pinned[kind] = saving->is_pinned[kind] || cut(saving, controller, kind);
    }
    char *path = text_format("%s\\heap-%p", controller->folder, (void *)saving);
    if (path && heap_session_save(&controller->heap, path, controller->profile->timeout, &saving->capture->warnings))
        saving->heap_file = path;
    else
        free(path);
}

static void request_state(struct saving *saving, struct controller *controller, enum session_kind kind)
{
    struct recording *recording = &controller->recordings[kind];
    recording->live.is_rundown = true;
    if (kind == SESSION_USER) {
        providers_request_state(controller->profile, recording->state.handle, &saving->capture->warnings);
    } else {
        /* Whether this worked shows in the file, and there is another way. */
        ULONG timeout = enabling_timeout(time_add(clock_now(), controller->profile->timeout));
        kernel_rundown_request(recording->state.handle, timeout, NULL);
    }
}

static bool has_kernel_rundown(const struct etw_history *history)
{
    const struct segment *newest = history->count ? &history->segments[history->count - 1] : NULL;
    struct log_file log;
    if (!newest || !newest->is_rundown || !log_file_open(newest->path, &log, NULL))
        return false;
    struct byte_source *sources[] = {&log.source};
    struct etl_survey survey = {0};
    bool has_it = etl_survey_logs(sources, 1, NULL, 0, NULL, &survey, NULL) && survey.rundown_processes > 0 &&
                  !newest->is_wrapped && !newest->events_lost;
    etl_survey_free(&survey);
    log_file_close(&log);
    return has_it;
}

static struct saved_log *add_log(struct saving *saving, const char *path, enum session_kind kind, bool is_sealed)
{
    char *copy = text_copy(path);
    if (!copy || !ARRAY_RESERVE(saving->logs, saving->log_capacity, saving->log_count + 1)) {
        free(copy);
        error_no_memory(&saving->capture->error);
        return NULL;
    }
    saving->logs[saving->log_count] = (struct saved_log){.path = copy, .kind = kind, .is_sealed = is_sealed};
    return &saving->logs[saving->log_count++];
}

static void warn_of_gap(struct saving *saving, enum session_kind kind, const struct segment *segment, int64_t from)
{
    const char *name = session_kind_name(kind);
    if (segment->is_wrapped)
        string_list_addf(&saving->capture->warnings,
                         "The %s events from %s to %s were overwritten; raise %s.size or shorten snapshots.after.",
                         name, timestamp_text(from).text, timestamp_text(segment->first).text, name);
    else if (segment->down_since)
        string_list_addf(&saving->capture->warnings, "The %s session was not running from %s to %s.", name,
                         timestamp_text(from).text, timestamp_text(segment->first).text);
}

/* `follows` is whether the segment just before it is in the snapshot too. */
static void add_segment(struct saving *saving, const struct etw_history *history, const struct segment *segment,
                        bool follows, bool is_last)
{
    enum session_kind kind = history->kind;
    struct coverage *coverage = &saving->capture->coverage[kind];
    bool is_past = segment->number <= saving->pinned[kind];
    /* What the last rundown overwrote in its own file came after the snapshot's end. */
    if (follows && (is_past || !is_last))
        warn_of_gap(saving, kind, segment, coverage->last);
    if (!coverage->present || (is_past && (!follows || segment->is_wrapped || segment->down_since))) {
        coverage->first = segment->first;
        coverage->wrapped |= segment->is_wrapped || (!follows && segment->number > history->numbers_before + 1);
    }
    coverage->present = true;
    coverage->last = GREATER(GREATER(coverage->last, segment->last), coverage->first);
    coverage->events += segment->events;
    coverage->lost[LOSS_KERNEL] += segment->events_lost;
    coverage->lost[LOSS_DISK] += segment->buffers_lost;
    add_log(saving, segment->path, kind, segment->is_sealed);
}

/* The last resort: a copy of the file that ETW is still writing. False when there is none to be had. */
static bool add_live_file(struct saving *saving, struct recording *recording, bool follows)
{
    struct segment live = recording->live;
    struct etl_log_summary summary;
    struct error err;
    if (recording->history.is_in_memory)
        return false;
    if (!logger_flush(recording->spec.name, NULL, &err))
        string_list_addf(&saving->capture->warnings, "The newest %s events may be missing: %s.",
                         session_kind_name(recording->history.kind), err.message);
    if (!log_file_summarise(live.path, &summary, NULL) || !summary.is_readable)
        return false;
    live.is_wrapped = summary.is_wrapped;
    live.first = summary.complete_from;
    live.last = summary.last;
    live.events = summary.records;
    add_segment(saving, &recording->history, &live, follows, true);
    return true;
}

/* The rest is still worth saving, unless trying again could do better: a dead agent's ring stays where it is, and a
 * rule that a full disk failed may fire again. */
static void note_incident_missing(struct saving *saving, const struct etw_history *history)
{
    const struct error *failure = &saving->cut_failures[history->kind];
    const char *name = session_kind_name(history->kind);
    if (history->is_inherited || failure->cause == CAUSE_NO_SPACE)
        error_set(&saving->capture->error, CAUSE_FAILED, "the %s ring could not be saved: %s", name, failure->message);
    else
        string_list_addf(&saving->capture->warnings, "The %s events at the firing are not in this snapshot.", name);
}

static void choose_logs(struct saving *saving, struct recording *recording, bool is_cut)
{
    const struct etw_history *history = &recording->history;
    const char *name = session_kind_name(history->kind);
    size_t first_log = saving->log_count;
    uint32_t previous = 0;
    for (size_t i = etw_history_start(history, saving->pinned[history->kind], 0); i < history->count; i++) {
        const struct segment *segment = &history->segments[i];
        if (!segment->is_readable)
            continue;
        add_segment(saving, history, segment, previous && segment->number == previous + 1,
                    is_cut && i + 1 == history->count);
        previous = segment->number;
    }
    if (!is_cut && !add_live_file(saving, recording, previous != 0) &&
        recording->live.number <= saving->pinned[history->kind])
        note_incident_missing(saving, history);
    for (size_t i = first_log; i < saving->log_count; i++)
        snprintf(saving->logs[i].name, sizeof saving->logs[i].name, "trace.%s-%zu.etl", name, i - first_log + 1);
    /* Opening this one in PerfView brings in the others, by their names. */
    if (history->kind == SESSION_USER && saving->log_count > first_log)
        strcpy(saving->logs[saving->log_count - 1].name, "trace.etl");

    uint64_t buffers_lost = saving->capture->coverage[history->kind].lost[LOSS_DISK];
    if (buffers_lost)
        string_list_addf(&saving->capture->warnings,
                         "The disk missed %s whole buffers of the %s session; each counts as one lost event.",
                         count_text(buffers_lost).text, name);
}

static void add_early_methods(struct saving *saving, const struct controller *controller)
{
    const struct provider_hosts *early = &controller->early_method_hosts;
    struct provider_hosts now;
    provider_find_hosts(&clr_rundown_provider_guid, &now);
    bool has_died = controller->recordings[SESSION_USER].history.is_inherited || !now.is_known;
    for (size_t i = 0; i < early->count; i++)
        has_died |= !provider_hosts_have(&now, early->pids[i]);
    char *path = has_died ? path_join(controller->folder, RING_FOLDER_EARLY_METHODS) : NULL;
    struct saved_log *log = path && path_exists(path) ? add_log(saving, path, SESSION_KIND_COUNT, true) : NULL;
    if (log)
        strcpy(log->name, "trace.clrEarly.etl");
    free(path);
}

void saving_collect(struct saving *saving, struct controller *controller)
{
    struct capture *capture = saving->capture;
    bool is_cut[SESSION_KIND_COUNT], was_running[SESSION_KIND_COUNT];
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++)
        is_cut[kind] = (capture->is_immediate && saving->is_pinned[kind]) || cut(saving, controller, kind);
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        /* Never into a file that still holds the incident: the burst could overwrite it. */
        was_running[kind] = controller->recordings[kind].is_running;
        if (is_cut[kind] && was_running[kind]) {
            request_state(saving, controller, kind);
            is_cut[kind] = cut(saving, controller, kind);
        }
    }
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        struct recording *recording = &controller->recordings[kind];
        etw_history_seal(&recording->history, time_add(clock_now(), controller->profile->timeout), &capture->warnings);
        choose_logs(saving, recording, is_cut[kind]);
        if (controller->outages[kind].cause.cause)
            string_list_addf(&capture->warnings, "The %s session is not running: %s.", session_kind_name(kind),
                             controller->outages[kind].cause.message);
    }
    add_early_methods(saving, controller);
    struct saved_log *heap = saving->heap_file ? add_log(saving, saving->heap_file, SESSION_KIND_COUNT, true) : NULL;
    if (heap)
        strcpy(heap->name, "trace.userheap.etl");

    const struct etw_profile *profile = controller->profile;
    other_sessions_describe(&controller->others, profile, &capture->warnings);
    bool has_samples = controller->recordings[SESSION_KERNEL].spec.flags & EVENT_TRACE_FLAG_PROFILE;
    saving->sample_interval = was_running[SESSION_KERNEL] && has_samples ? sampling_interval() : 0;
    saving->needs_file_rundown = was_running[SESSION_KERNEL] &&
                                 controller->recordings[SESSION_KERNEL].spec.flags & EVENT_TRACE_FLAG_DISK_FILE_IO;
    saving->needs_kernel_rundown =
        was_running[SESSION_KERNEL] && !has_kernel_rundown(&controller->recordings[SESSION_KERNEL].history);
    saving->needs_method_rundown = was_running[SESSION_USER] && (profile->has_stacks || saving->surveyed.count);
    saving->ring_folder = controller->folder;
    saving->profile = malloc(sizeof *profile);
    if (saving->profile)
        *saving->profile = *profile;
    else
        error_no_memory(&capture->error);
}

void saving_release(struct saving *saving, struct controller *controller)
{
    AcquireSRWLockExclusive(&controller->savings_lock);
    struct saving **link = &controller->savings;
    while (*link != saving)
        link = &(*link)->next;
    *link = saving->next;
    ReleaseSRWLockExclusive(&controller->savings_lock);
    for (size_t i = 0; i < saving->log_count; i++)
        free(saving->logs[i].path);
    free(saving->logs);
    if (saving->heap_file)
        path_remove(saving->heap_file, NULL);
    free(saving->heap_file);
    free(saving->profile);
}
