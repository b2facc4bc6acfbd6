#include "session/eventpipe/metadata_store.h"

static void forget(struct metadata_store *store, size_t index)
{
    ring_forget(store->ring, stored_key_text(store->ended[index].stream, STORED_RUNDOWN).text);
    ring_forget(store->ring, stored_key_text(store->ended[index].stream, STORED_DESCRIPTION).text);
    store->ended_count--;
    memmove(&store->ended[index], &store->ended[index + 1], (store->ended_count - index) * sizeof *store->ended);
}

/* Method names go first, and only a description is worth another process's events. */
static bool make_room(struct metadata_store *store, enum stored_key for_key)
{
    for (size_t i = 0; i < store->ended_count; i++)
        if (store->ended[i].has_rundown) {
            store->ended[i].has_rundown = false;
            ring_forget(store->ring, stored_key_text(store->ended[i].stream, STORED_RUNDOWN).text);
            return true;
        }
    if (for_key != STORED_DESCRIPTION || store->ended_count == 0)
        return false;
    forget(store, 0);
    return true;
}

static bool keep(struct metadata_store *store, uint32_t stream, enum stored_key key, const struct buffer *data,
                 bool replaces)
{
    if (data->failed)
        return false;
    struct stored_key_text name = stored_key_text(stream, key);
    while (!(replaces ? ring_keep_replace : ring_keep_append)(store->ring, name.text, data->data, data->size))
        if (!make_room(store, key))
            return false;
    return true;
}

bool metadata_store_append(struct metadata_store *store, uint32_t stream, enum stored_key key,
                           const struct buffer *data)
{
    return keep(store, stream, key, data, false);
}

bool metadata_store_replace(struct metadata_store *store, uint32_t stream, enum stored_key key,
                            const struct buffer *data)
{
    return keep(store, stream, key, data, true);
}

void metadata_store_retire(struct metadata_store *store, uint32_t stream, uint64_t last_sequence, bool has_rundown)
{
    metadata_store_forget_evicted(store);
    if (store->ended_count == METADATA_STORE_MAX_ENDED)
        forget(store, 0);
    store->ended[store->ended_count].stream = stream;
    store->ended[store->ended_count].has_rundown = has_rundown;
    store->ended[store->ended_count++].last_sequence = last_sequence;
}

void metadata_store_forget_evicted(struct metadata_store *store)
{
    uint64_t oldest = store->ended_count ? ring_oldest_sequence(store->ring) : 0;
    for (size_t i = store->ended_count; i-- > 0;)
        if (store->ended[i].last_sequence < oldest)
            forget(store, i);
}
