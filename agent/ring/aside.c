/* Moving a dead agent's ring out of a new one's way. What results is a ring like any other that was never closed. */
#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "ring/view.h"
#include <stdlib.h>

/* The copy's stream has the same positions, so the chunks stay valid. What it leaves out counts as evicted. */
static struct ring_header header_for_newest(struct ring_view *view, uint64_t size, uint64_t *start)
{
    struct ring_header header = view->header;
    *start = view->start;
    if (view->end - view->start <= size)
        return header;
    header.capacity = ring_capacity_for(size);
    *start = history_horizon(header.capacity, view->end);
    struct ring_chunk chunk;
    for (uint64_t at = 0; ring_view_next(view, &at, &chunk) && view->current.position < *start;)
        header.started = GREATER(header.started, time_add(chunk.last, 1));
    return header;
}

/* The header comes last: until then the file is taken for no ring. */
static bool write_copy(struct ring_view *view, uint64_t start, struct medium *copy, struct error *err)
{
    if (!file_truncate(&copy->file, RING_HEADER_SPACE + copy->header.capacity, err))
        return false;
    for (uint64_t at = start; at < view->end; at += VIEW_WINDOW_SIZE) {
        size_t size = (size_t)LESSER(VIEW_WINDOW_SIZE, view->end - at);
        if (!medium_read(&view->medium, at, view->window, size, err) ||
            !medium_write(copy, at, view->window, size, err))
            return false;
    }
    uint8_t header[RING_HEADER_SIZE];
    ring_header_encode(&copy->header, header);
    return file_write_at(&copy->file, 0, header, sizeof header, err) && file_sync(&copy->file, err);
}

static bool copy_newest(const char *stem, const char *path, uint64_t room, struct error *err)
{
    struct ring_view *view = NULL;
    if (!ring_recover(stem, NULL, &view, err))
        return false;
    uint64_t start, kept = kept_size(view->kept);
    struct medium copy = {0};
    bool copied = room >= kept + RING_MAX_CHUNK || error_set(err, CAUSE_NO_SPACE, "its disk is too full");
    if (copied) {
        copy.header = header_for_newest(view, room - kept, &start);
        copied = file_open(path, FILE_MODE_NEW, &copy.file, err) && write_copy(view, start, &copy, err);
    }
    medium_close(&copy);
    ring_view_close(view);
    if (!copied)
        path_remove(path, NULL);
    return copied;
}

static bool rename_part(const char *stem, const char *new_stem, const char *ending, struct error *err)
{
    char *from = text_format("%s%s", stem, ending), *to = text_format("%s%s", new_stem, ending);
    bool renamed = from && to ? !path_exists(from) || path_rename(from, to, err) : error_no_memory(err);
    free(to);
    free(from);
    return renamed;
}

bool ring_set_aside(const char *stem, const char *new_stem, uint64_t room, struct error *err)
{
    char *path = text_format("%s" RING_ENDING, new_stem);
    if (!path)
        return error_no_memory(err);
    bool moved =
        ring_discard(new_stem, err) &&
        (room == RING_WHOLE ? rename_part(stem, new_stem, RING_ENDING, err) : copy_newest(stem, path, room, err)) &&
        rename_part(stem, new_stem, RING_KEPT_ENDING, err) && ring_discard(stem, err);
    free(path);
    return moved;
}
