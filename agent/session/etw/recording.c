#include "session/etw/recording.h"

#include "base/array.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "session/etw/late_arguments.h"
#include "session/etw/profile.h"
#include <stdlib.h>

static void take_spec(struct recording *recording, const struct logger_spec *spec)
{
    recording->spec = *spec;
    recording->history.size = logger_ring_bytes(spec);
    recording->history.is_in_memory = spec->mode & EVENT_TRACE_BUFFERING_MODE;
}

void recording_init(struct recording *recording, enum session_kind kind, const struct logger_spec *spec,
                    const char *folder, struct buffer *losses)
{
    *recording = (struct recording){.history = {.folder = folder, .kind = kind}, .losses = losses, .live.number = 1};
    recording->file_switch = (struct file_switch){.folder = folder, .kind = kind, .number = 1};
    take_spec(recording, spec);
}

static void report_loss(struct recording *recording, enum loss_place place, uint64_t count, int64_t from)
{
    struct loss loss = {recording->history.kind, place, count, from, clock_now(), EVENT_NO_ID};
    buffer_append(recording->losses, &loss, sizeof loss);
}

static uint64_t ring_buffers(const struct recording *recording)
{
    return GREATER(recording->history.size / GREATER(logger_buffer_bytes(&recording->state.granted), 1), 1);
}

static void mark_fill(struct recording *recording)
{
    const struct fill_mark *newest = &recording->marks[(recording->mark_count + FILL_MARKS - 1) % FILL_MARKS];
    /* Spaced so that the marks always span more than one turn of the ring. */
    if (!recording->mark_count || recording->live_buffers - newest->buffers > 2 * ring_buffers(recording) / FILL_MARKS)
        recording->marks[recording->mark_count++ % FILL_MARKS] =
            (struct fill_mark){recording->seen_at, recording->live_buffers};
}

static void take_counts(struct recording *recording, const struct logger_state *now, int64_t time)
{
    const struct logger_state *before = &recording->state;
    ULONG events = logger_counter_growth(before->events_lost, now->events_lost);
    ULONG buffers = logger_counter_growth(before->file_buffers_lost, now->file_buffers_lost);
    if (events)
        report_loss(recording, LOSS_KERNEL, events, recording->seen_at);
    if (buffers)
        report_loss(recording, LOSS_DISK, 0, recording->seen_at);
    recording->events_lost += events;
    recording->live.events_lost += events;
    recording->buffers_lost += buffers;
    recording->live.buffers_lost += buffers;
    ULONG written = logger_counter_growth(before->buffers_written, now->buffers_written);
    recording->live_buffers += written;
    recording->buffers_written += written;
    recording->state = *now;
    recording->seen_at = time;
    mark_fill(recording);
}

/* Takes `path`, which is NULL where the next segment has no file yet. */
static void begin_segment(struct recording *recording, char *path)
{
    recording->live.path = path;
    recording->live.first = recording->seen_at;
    recording->live_buffers = 0;
    recording->mark_count = 0;
    mark_fill(recording);
}

static void close_segment(struct recording *recording)
{
    struct segment closed = recording->live;
    recording->live = (struct segment){.number = closed.number};
    if (!closed.path)
        return;
    /* Without the memory for it, the hole in the numbers shows that a file is missing. */
    etw_history_add(&recording->history, closed, NULL);
    recording->live.number++;
}

static void note_stopped(struct recording *recording)
{
    late_arguments_withdraw_all(recording->state.handle);
    close_segment(recording);
    recording->is_running = false;
    recording->live.down_since = recording->seen_at;
}

static void set_flags(struct recording *recording, ULONG flags)
{
    struct logger_state now;
    recording->spec.flags = recording->shown_flags = flags;
    if (recording->is_running && logger_update(recording->spec.name, flags, NULL, NULL) &&
        logger_query(recording->spec.name, &now, NULL))
        recording->shown_flags = flags & now.granted.flags;
}

static void take_sighting(struct recording *recording, const struct sighting *sighting)
{
    if (sighting->has_state && recording->shown_flags & ~sighting->state.granted.flags)
        report_loss(recording, LOSS_KERNEL, 0, recording->seen_at);
    if (sighting->has_state)
        take_counts(recording, &sighting->state, sighting->time);
    if (!sighting->new_file)
        return;
    bool is_flush = recording->history.is_in_memory;
    if (is_flush)
        recording->live.path = sighting->new_file;
    close_segment(recording);
    begin_segment(recording, is_flush ? NULL : sighting->new_file);
}

static void take_sightings(struct recording *recording)
{
    struct file_switch *file_switch = &recording->file_switch;
    for (size_t i = 0; i < file_switch->sighting_count; i++)
        take_sighting(recording, &file_switch->sightings[i]);
    file_switch->sighting_count = 0;
}

/* Until `let_go`, the recording is up to date and no other thread moves its session on. */
static void hold(struct recording *recording)
{
    AcquireSRWLockExclusive(&recording->file_switch.lock);
    take_sightings(recording);
}

static void let_go(struct recording *recording)
{
    struct file_switch *file_switch = &recording->file_switch;
    file_switch->spec = recording->spec;
    file_switch->is_running = recording->is_running;
    file_switch->number = recording->live.number;
    ReleaseSRWLockExclusive(&file_switch->lock);
}

static bool adopt_session(struct recording *recording, const struct logger_state *state, struct error *err)
{
    struct etw_history *history = &recording->history;
    struct logger_spec spec = state->granted;
    text_put(spec.name, sizeof spec.name, recording->spec.name);
    take_spec(recording, &spec);
    recording->is_running = true;
    recording->seen_at = clock_now();
    recording->state = *state;
    recording->live.events_lost = state->events_lost;
    recording->live.buffers_lost = state->file_buffers_lost;
    if (history->is_in_memory)
        return true;
    for (size_t i = 0; i < history->count; i++) {
        struct segment *segment = &history->segments[i];
        if (text_same(path_name(segment->path), path_name(state->file))) {
            recording->live.path = segment->path;
            recording->live.number -= i + 1 == history->count;
            memmove(segment, segment + 1, (--history->count - i) * sizeof *segment);
            return true;
        }
    }
    /* agent.ring_dir has changed since. */
    recording->live.path = text_copy(state->file);
    return recording->live.path || error_no_memory(err);
}

static bool load_files(struct recording *recording, struct error *err)
{
    struct etw_history *history = &recording->history;
    if (!etw_history_load(history, err))
        return false;
    if (history->count)
        recording->live.number = history->segments[history->count - 1].number + 1;
    return true;
}

bool recording_pass_over_files(struct recording *recording, struct error *err)
{
    hold(recording);
    bool loaded = load_files(recording, err);
    etw_history_free(&recording->history);
    recording->history.numbers_before = recording->live.number - 1;
    let_go(recording);
    return loaded;
}

bool recording_adopt_files(struct recording *recording, struct error *err)
{
    hold(recording);
    recording->history.is_inherited = true;
    bool loaded = load_files(recording, err);
    let_go(recording);
    return loaded;
}

static bool adopt_if_running(struct recording *recording, struct error *err)
{
    struct logger_state state;
    struct error failure;
    if (logger_query(recording->spec.name, &state, &failure))
        return adopt_session(recording, &state, err);
    return failure.cause == CAUSE_MISSING || error_set(err, failure.cause, "%s", failure.message);
}

bool recording_adopt(struct recording *recording, struct error *err)
{
    if (!recording_adopt_files(recording, err))
        return false;
    hold(recording);
    bool adopted = adopt_if_running(recording, err);
    let_go(recording);
    return adopted;
}

static bool check_room(const struct recording *recording, uint64_t min_free, struct error *err)
{
    uint64_t free_bytes;
    if (!folder_free_space(recording->history.folder, &free_bytes, err))
        return false;
    if (free_bytes >= recording->history.size && free_bytes - recording->history.size >= min_free)
        return true;
    const char *kind = session_kind_name(recording->history.kind);
    return error_set(err, CAUSE_NO_SPACE,
                     "the %s ring of %s would leave less than snapshots.min_free (%s) at %s; free some space, lower "
                     "%s.size, or set agent.ring_dir",
                     kind, size_text(recording->history.size).text, size_text(min_free).text, recording->history.folder,
                     kind);
}

static bool start(struct recording *recording, uint64_t min_free, struct error *err)
{
    char *path = NULL;
    if (!recording->history.is_in_memory) {
        if (!check_room(recording, min_free, err))
            return false;
        if (!(path = etw_history_open_path(recording->history.folder, recording->history.kind, recording->live.number)))
            return error_no_memory(err);
    }
    if (!logger_start(&recording->spec, path, &recording->state, err)) {
        if (path)
            path_remove(path, NULL);
        free(path);
        return false;
    }
    recording->is_running = true;
    recording->seen_at = clock_now();
    recording->shown_flags = recording->spec.flags & recording->state.granted.flags;
    if (recording->history.is_in_memory)
        recording->history.size = logger_ring_bytes(&recording->state.granted);
    begin_segment(recording, path);
    if (recording->live.down_since)
        report_loss(recording, LOSS_KERNEL, 0, recording->live.down_since);
    return true;
}

bool recording_start(struct recording *recording, uint64_t min_free, struct error *err)
{
    hold(recording);
    bool started = start(recording, min_free, err);
    let_go(recording);
    return started;
}

void recording_set_flags(struct recording *recording, ULONG flags)
{
    hold(recording);
    set_flags(recording, flags);
    let_go(recording);
}

bool recording_check(struct recording *recording)
{
    struct error failure = {0};
    hold(recording);
    bool is_seen = recording->is_running && file_switch_look(&recording->file_switch, &failure);
    take_sightings(recording);
    if (failure.cause == CAUSE_MISSING)
        note_stopped(recording);
    /* Whether the update was ours or someone else's, one that drops the kernel's flags must be undone. */
    if (is_seen && recording->shown_flags & ~recording->state.granted.flags)
        set_flags(recording, recording->spec.flags);
    let_go(recording);
    return recording->is_running;
}

bool recording_cut(struct recording *recording, struct error *err)
{
    bool is_cut = file_switch_now(&recording->file_switch, err);
    recording_check(recording);
    return is_cut;
}

bool recording_stop(struct recording *recording, struct error *err)
{
    struct logger_state last;
    if (!recording_check(recording))
        return true;
    hold(recording);
    bool stopped = logger_stop(recording->spec.name, &last, err);
    if (stopped && last.granted.buffer_kilobytes) {
        last.handle = recording->state.handle;
        take_counts(recording, &last, clock_now());
    }
    if (stopped)
        note_stopped(recording);
    let_go(recording);
    return stopped;
}

void recording_free(struct recording *recording)
{
    file_switch_free(&recording->file_switch);
    etw_history_free(&recording->history);
    free(recording->live.path);
    recording->live.path = NULL;
}

uint64_t recording_live_bytes(const struct recording *recording)
{
    uint64_t written = recording->live_buffers * logger_buffer_bytes(&recording->state.granted);
    return recording->is_running ? LESSER(written, recording->history.size) : 0;
}

static int64_t wrap_point(const struct recording *recording)
{
    size_t oldest = recording->mark_count - LESSER(recording->mark_count, FILL_MARKS);
    for (size_t i = oldest; i < recording->mark_count; i++)
        if (recording->live_buffers - recording->marks[i % FILL_MARKS].buffers <= ring_buffers(recording))
            return recording->marks[i % FILL_MARKS].time;
    return recording->seen_at;
}

struct coverage recording_coverage(const struct recording *recording)
{
    const struct etw_history *history = &recording->history;
    struct coverage coverage = {
        .present = recording->is_running || history->count,
        .first = recording->is_running ? wrap_point(recording) : recording->seen_at,
        .last = recording->seen_at,
        .lost = {[LOSS_KERNEL] = recording->events_lost, [LOSS_DISK] = recording->buffers_lost},
    };
    uint64_t live_bytes = recording_live_bytes(recording);
    size_t start = etw_history_start(history, UINT32_MAX, live_bytes), index = history->count;
    bool is_unbroken = !recording->is_running || !recording->live.down_since;
    coverage.wrapped = live_bytes >= history->size ||
                       (start < history->count && history->segments[start].number > history->numbers_before + 1);
    while (is_unbroken && index-- > start) {
        const struct segment *segment = &history->segments[index];
        coverage.first = segment->first ? segment->first : coverage.first;
        coverage.wrapped |= segment->is_wrapped;
        is_unbroken = !segment->is_wrapped && !segment->down_since;
    }
    return coverage;
}
