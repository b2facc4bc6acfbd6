/* Reading a ring that was never closed. Nothing in the file says where its stream ends: the chunks themselves do.
 * The intact chunk with the highest position is the end. Reading starts a capacity before it, and moves on 8 bytes
 * at a time where a position or a checksum is wrong. The position rejects chunks of an earlier lap. */
#include "base/array.h"
#include "base/text.h"
#include "ring/view.h"
#include <stdlib.h>

/* No ring gets this far, and sums of positions below it cannot overflow. */
#define MAX_POSITION (UINT64_C(1) << 62)

static bool open_medium(const char *stem, struct medium *medium, struct error *err)
{
    char *path = text_format("%s" RING_ENDING, stem);
    bool opened = path ? medium_open_file(medium, path, err) : error_no_memory(err);
    free(path);
    return opened;
}

bool ring_was_left(const char *stem, bool *out, struct error *err)
{
    struct medium medium = {0};
    struct error failure = {0};
    bool opened = open_medium(stem, &medium, &failure);
    medium_close(&medium);
    /* A damaged one counts, so that the attempt to recover it tells of the loss. */
    *out = opened || failure.cause == CAUSE_DAMAGED;
    return *out || failure.cause == CAUSE_MISSING || error_set(err, failure.cause, "%s", failure.message);
}

/* The end of the newest intact chunk. Each offset is tried, as a position of whichever lap it claims. */
static uint64_t find_head(struct ring_view *view)
{
    uint64_t capacity = view->header.capacity, head = capacity;
    view->end = 2 * capacity;
    struct frame frame;
    for (uint64_t offset = 0; offset < capacity && view_peek(view, offset, &frame);) {
        bool is_chunk = frame.position >= capacity && frame.position < MAX_POSITION &&
                        frame.position % capacity == offset && view_confirm(view, offset, &frame);
        if (is_chunk)
            head = GREATER(head, frame.position + frame_length(frame.chunk.size));
        offset = is_chunk ? offset + frame_length(frame.chunk.size) : view_step(view, offset);
    }
    return head;
}

/* The point after the newest chunk, or after the one that was being written, if its header tells of it. */
static struct ring_point find_end(struct ring_view *view, const struct frame *newest, uint64_t head)
{
    struct ring_point end = {.sequence = newest->chunk.sequence + 1,
                             .events = newest->events_before + newest->chunk.events};
    uint8_t header[FRAME_HEADER_SIZE];
    if (!medium_read(&view->medium, head, header, sizeof header, NULL))
        return end;
    struct frame torn = frame_decode(header);
    if (torn.position == head && torn.chunk.sequence == end.sequence && torn.events_before == end.events) {
        end.sequence++;
        end.events += torn.chunk.events;
    }
    return end;
}

/* Returns the origin of the one that reaches furthest back, or NULL when none goes beyond the ring. */
static const struct spill_origin *open_spills(struct ring_view *view, const struct string_list *paths)
{
    const struct spill_origin *oldest = NULL;
    for (size_t i = 0; paths && i < paths->count && view->spill_count < RING_MAX_PINS; i++) {
        struct spill *spill = &view->spills[view->spill_count];
        if (!spill_open(spill, paths->items[i], view->header.salt))
            continue;
        view->spill_count++;
        if (spill->origin.start.position < (oldest ? oldest->start.position : view->start))
            oldest = &spill->origin;
    }
    if (oldest) {
        view->medium_start = view->end - view->header.capacity;
        view->start = oldest->start.position;
    }
    for (const struct spill *spill = view->spills; spill < view->spills + view->spill_count; spill++)
        view->extent.has_gap |= view_skip_gap(view, spill->end) > spill->end;
    view->window_size = 0;
    return oldest;
}

/* With compression the file reaches further back than the ring did. Returns the newest event that is left out. */
static int64_t leave_out_evicted(struct ring_view *view)
{
    struct ring_chunk chunk;
    uint64_t bytes = 0, position = 0, capacity = view->header.capacity;
    for (uint64_t at = 0; ring_view_next(view, &at, &chunk);)
        bytes += frame_length(chunk.size);
    int64_t last = 0;
    bool is_too_long = bytes > capacity;
    while (is_too_long && bytes > history_least_held(capacity) && ring_view_next(view, &position, &chunk)) {
        bytes -= frame_length(chunk.size);
        last = GREATER(last, chunk.last);
    }
    view->start += position;
    return last;
}

static void survey_history(struct ring_view *view, const struct string_list *spill_paths)
{
    const struct ring_header *header = &view->header;
    uint64_t head = find_head(view);
    view->start = history_horizon(header->capacity, head);
    view->end = head;
    int64_t left_out = leave_out_evicted(view);
    struct spill_origin origin = {{.sequence = 1}, view->start > header->capacity, header->started};
    const struct spill_origin *pinned = open_spills(view, spill_paths);

    struct view_survey survey = view_survey(view);
    if (pinned) {
        origin = *pinned;
    } else if (origin.wrapped || survey.newest.evicted_until) {
        origin.wrapped = true;
        origin.start =
            (struct ring_point){.sequence = survey.oldest.chunk.sequence, .events = survey.oldest.events_before};
        origin.complete_from = history_wrap_time(header->started, GREATER(survey.newest.evicted_until, left_out),
                                                 survey.oldest.chunk.first);
    }
    view->extent.wrapped = origin.wrapped;
    view->extent.complete_from = origin.complete_from;
    view_count_losses(view, &survey, origin.start, find_end(view, &survey.newest, head));
}

static bool load_kept(const char *stem, struct ring_view *view, struct error *err)
{
    char *folder = text_format("%s" RING_KEPT_ENDING, stem);
    view->kept = folder ? kept_create(folder) : NULL;
    free(folder);
    if (!view->kept)
        return error_no_memory(err);
    if (!kept_load(view->kept, &view->damaged_kept, err))
        return false;
    kept_hold_all(view->kept, &view->recovered_set);
    view->kept_set = &view->recovered_set;
    return !view->recovered_set.failed || error_no_memory(err);
}

bool ring_recover(const char *stem, const struct string_list *spill_paths, struct ring_view **out, struct error *err)
{
    struct ring_view *view = view_create();
    if (!view)
        return error_no_memory(err);
    if (open_medium(stem, &view->medium, &view->failure) && load_kept(stem, view, &view->failure)) {
        view->header = view->medium.header;
        survey_history(view, spill_paths);
    }
    return view_hand_over(view, out, err);
}
