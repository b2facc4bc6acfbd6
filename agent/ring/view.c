#include "ring/view.h"
#include "base/array.h"
#include "base/cursor.h"
#include "ring/state.h"
#include <stdlib.h>

/* Chunks smaller than this are read many at a time, even when only their headers are wanted. */
#define SMALL_CHUNK 4096
#define SMALL_READ_AHEAD ((size_t)64 * 1024)

struct ring_view *view_create(void)
{
    return calloc(1, sizeof(struct ring_view));
}

void ring_view_close(struct ring_view *view)
{
    if (!view)
        return;
    if (!view->pin) {
        id_map_free(&view->recovered_set.values, NULL);
        kept_free(view->kept);
        medium_close(&view->medium);
        for (size_t i = 0; i < view->spill_count; i++)
            file_close(&view->spills[i].file);
    }
    ZSTD_freeDCtx(view->decompressor);
    string_list_free(&view->damaged_kept);
    free(view);
}

bool ring_view_check(const struct ring_view *view, struct error *err)
{
    return !view->failure.cause || error_set(err, view->failure.cause, "%s", view->failure.message);
}

bool view_hand_over(struct ring_view *view, struct ring_view **out, struct error *err)
{
    if (!ring_view_check(view, err)) {
        ring_view_close(view);
        return false;
    }
    *out = view;
    return true;
}

const struct ring_extent *ring_view_extent(const struct ring_view *view)
{
    return &view->extent;
}

uint64_t ring_view_kept_size(const struct ring_view *view)
{
    return kept_size(view->kept);
}

static bool read_bytes(struct ring_view *view, uint64_t position, void *data, size_t size)
{
    if (view->failure.cause)
        return false;
    if (view->pin)
        return pin_read(view->pin, position, data, size, &view->failure);
    bool is_read = medium_read(&view->medium, position, data, size, &view->failure);
    for (struct spill *spill = view->spills; is_read && spill < view->spills + view->spill_count; spill++)
        is_read = spill_overlay(spill, spill->end, position, data, size, &view->failure);
    return is_read;
}

uint64_t view_skip_gap(const struct ring_view *view, uint64_t position)
{
    uint64_t next = GREATER(position, view->medium_start);
    for (const struct spill *spill = view->spills; spill < view->spills + view->spill_count; spill++)
        if (position < spill->end)
            next = LESSER(next, GREATER(position, spill->origin.start.position));
    return next;
}

static const uint8_t *in_window(const struct ring_view *view, uint64_t position, size_t size)
{
    bool is_there = position >= view->window_start && position + size <= view->window_start + view->window_size;
    return is_there ? view->window + (position - view->window_start) : NULL;
}

/* Reads `ahead` bytes more than `size` when it has to read at all. */
static const uint8_t *fetch(struct ring_view *view, uint64_t position, size_t size, size_t ahead)
{
    const uint8_t *bytes = in_window(view, position, size);
    if (bytes)
        return bytes;
    size_t wanted = (size_t)LESSER(size + ahead, view->end - position);
    view->window_start = position;
    view->window_size = read_bytes(view, position, view->window, wanted) ? wanted : 0;
    return in_window(view, position, size);
}

/* After a large chunk the next header is all that is worth having; a search for one reads on. */
static size_t read_ahead(const struct ring_view *view)
{
    return view->current.chunk.size < SMALL_CHUNK ? SMALL_READ_AHEAD : COMPRESSED_PREFIX_SIZE;
}

bool view_peek(struct ring_view *view, uint64_t position, struct frame *out)
{
    if (position + FRAME_HEADER_SIZE > view->end)
        return false;
    const uint8_t *header = fetch(view, position, FRAME_HEADER_SIZE, read_ahead(view));
    if (header)
        *out = frame_decode(header);
    return header != NULL;
}

uint64_t view_step(struct ring_view *view, uint64_t position)
{
    view->current.chunk.size = 0; /* A search reads ahead. */
    const uint8_t *header;
    do
        position += FRAME_ALIGNMENT;
    while ((header = in_window(view, position, FRAME_HEADER_SIZE)) && load_u64(header + FRAME_POSITION_AT) == 0);
    return view_skip_gap(view, position);
}

static bool fits(const struct ring_view *view, uint64_t position, const struct frame *frame)
{
    size_t length = frame_length(frame->chunk.size);
    return frame->chunk.size <= RING_MAX_CHUNK && length <= view->header.capacity && position + length <= view->end;
}

bool view_confirm(struct ring_view *view, uint64_t position, const struct frame *frame)
{
    if (!fits(view, position, frame))
        return false;
    const uint8_t *bytes = fetch(view, position, frame_length(frame->chunk.size), FRAME_HEADER_SIZE + read_ahead(view));
    /* Had the bytes changed since the peek, the checksum could run past them. */
    return bytes && frame_decode(bytes).chunk.size == frame->chunk.size && frame_is_intact(bytes, view->header.salt);
}

/* Makes the frame the current one. False when it claims a size that no chunk has. */
static bool enter(struct ring_view *view, const struct frame *frame)
{
    view->current = *frame;
    view->current_size = frame->chunk.size;
    if (!(frame->chunk.kind & FRAME_COMPRESSED))
        return true;
    const uint8_t *prefix = frame->chunk.size > COMPRESSED_PREFIX_SIZE
                                ? fetch(view, frame->position + FRAME_HEADER_SIZE, COMPRESSED_PREFIX_SIZE, 0)
                                : NULL;
    view->current_size = prefix ? load_u32(prefix) : 0;
    return prefix && view->current_size <= RING_MAX_CHUNK;
}

bool ring_view_next(struct ring_view *view, uint64_t *position, struct ring_chunk *out)
{
    struct frame frame;
    for (uint64_t at = view->start + *position; view_peek(view, at, &frame); at = view_step(view, at)) {
        if (frame.position == at && (view->is_verified ? fits(view, at, &frame) : view_confirm(view, at, &frame)) &&
            enter(view, &frame)) {
            *position = at + frame_length(frame.chunk.size) - view->start;
            *out = frame.chunk;
            out->kind &= (uint16_t)~FRAME_COMPRESSED;
            out->size = view->current_size;
            return true;
        }
    }
    return false;
}

bool ring_view_read(struct ring_view *view, void *data, struct error *err)
{
    uint64_t position = view->current.position + FRAME_HEADER_SIZE;
    size_t size = view->current.chunk.size;
    if (view->current.chunk.kind & FRAME_COMPRESSED) {
        const uint8_t *stored = fetch(view, position, size, FRAME_HEADER_SIZE + FRAME_ALIGNMENT + read_ahead(view));
        return stored ? chunk_decompress(&view->decompressor, stored, size, data, view->current_size, err)
                      : ring_view_check(view, err);
    }
    const uint8_t *bytes = in_window(view, position, size);
    if (bytes)
        memcpy(data, bytes, size);
    return bytes || read_bytes(view, position, data, size) || ring_view_check(view, err);
}

struct view_survey view_survey(struct ring_view *view)
{
    struct view_survey survey = {0};
    struct ring_chunk chunk;
    uint64_t position = 0, stored = 0;
    while (ring_view_next(view, &position, &chunk)) {
        if (survey.chunks++ == 0)
            survey.oldest = view->current;
        survey.newest = view->current;
        view->extent.last = GREATER(view->extent.last, chunk.last);
        view->extent.events += chunk.events;
        view->extent.bytes += frame_length(chunk.size);
        stored += frame_length(view->current.chunk.size);
    }
    view->end = view->start + position;
    if (survey.chunks)
        view->start = survey.oldest.position;
    view->is_verified = stored == view->end - view->start;
    return survey;
}

static uint64_t shortfall(uint64_t from, uint64_t to, uint64_t found)
{
    return to > from && to - from > found ? to - from - found : 0;
}

void view_count_losses(struct ring_view *view, const struct view_survey *survey, struct ring_point from,
                       struct ring_point to)
{
    view->extent.lost_chunks = shortfall(from.sequence, to.sequence, survey->chunks);
    view->extent.lost_events = shortfall(from.events, to.events, view->extent.events);
}

bool ring_view_kept(struct ring_view *view, const char *key, struct buffer *out, struct error *err)
{
    return kept_set_read(view->kept, view->kept_set, key, out, &view->damaged_kept, err);
}

bool ring_view_may_lack_kept(const struct ring_view *view)
{
    return !view->pin || view->damaged_kept.count;
}

const struct string_list *ring_view_damaged_kept(const struct ring_view *view)
{
    return &view->damaged_kept;
}
