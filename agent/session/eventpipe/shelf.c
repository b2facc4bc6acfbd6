#include "session/eventpipe/shelf.h"

static void forget(struct shelf *shelf, size_t index)
{
    ring_forget(shelf->ring, stored_key_text(shelf->ended[index].stream, STORED_RUNDOWN).text);
    ring_forget(shelf->ring, stored_key_text(shelf->ended[index].stream, STORED_DESCRIPTION).text);
    shelf->ended_count--;
    memmove(&shelf->ended[index], &shelf->ended[index + 1], (shelf->ended_count - index) * sizeof *shelf->ended);
}

/* Method names go first, and only a description is worth another process's events. */
static bool make_room(struct shelf *shelf, enum stored_key for_key)
{
    for (size_t i = 0; i < shelf->ended_count; i++)
        if (shelf->ended[i].has_rundown) {
            shelf->ended[i].has_rundown = false;
            ring_forget(shelf->ring, stored_key_text(shelf->ended[i].stream, STORED_RUNDOWN).text);
            return true;
        }
    if (for_key != STORED_DESCRIPTION || shelf->ended_count == 0)
        return false;
    forget(shelf, 0);
    return true;
}

bool shelf_keep(struct shelf *shelf, uint32_t stream, enum stored_key key, const struct buffer *data)
{
    if (data->failed)
        return false;
    struct stored_key_text name = stored_key_text(stream, key);
    while (
        !(key == STORED_RUNDOWN ? ring_keep_replace : ring_keep_append)(shelf->ring, name.text, data->data, data->size))
        if (!make_room(shelf, key))
            return false;
    return true;
}

void shelf_retire(struct shelf *shelf, uint32_t stream, uint64_t last_sequence, bool has_rundown)
{
    shelf_forget_evicted(shelf);
    if (shelf->ended_count == SHELF_MAX_ENDED)
        forget(shelf, 0);
    shelf->ended[shelf->ended_count].stream = stream;
    shelf->ended[shelf->ended_count].has_rundown = has_rundown;
    shelf->ended[shelf->ended_count++].last_sequence = last_sequence;
}

void shelf_forget_evicted(struct shelf *shelf)
{
    uint64_t oldest = shelf->ended_count ? ring_oldest_sequence(shelf->ring) : 0;
    for (size_t i = shelf->ended_count; i-- > 0;)
        if (shelf->ended[i].last_sequence < oldest)
            forget(shelf, i);
}
