/* The owner's side of an open ring. */
#include "base/array.h"
#include "base/text.h"
#include "os/platform.h"
#include "ring/state.h"
#include <stdlib.h>

static bool create_lock(struct ring *ring, struct error *err)
{
    ring->has_lock = uv_mutex_init(&ring->lock) == 0 && uv_cond_init(&ring->work_came) == 0 &&
                     uv_cond_init(&ring->sync_wanted) == 0 && uv_cond_init(&ring->writer_progressed) == 0;
    return ring->has_lock || error_no_memory(err);
}

static void destroy_lock(struct ring *ring)
{
    uv_cond_destroy(&ring->writer_progressed);
    uv_cond_destroy(&ring->sync_wanted);
    uv_cond_destroy(&ring->work_came);
    uv_mutex_destroy(&ring->lock);
}

/* The chunks go first: kept data alone is never taken for history. */
static bool remove_files(const char *stem, struct error *err)
{
    char *path = text_format("%s" RING_ENDING, stem), *kept_path = text_format("%s" RING_KEPT_ENDING, stem);
    bool removed = path && kept_path ? path_remove(path, err) && path_remove(kept_path, err) : error_no_memory(err);
    free(kept_path);
    free(path);
    return removed;
}

bool ring_discard(const char *stem, struct error *err)
{
    bool was_left;
    return ring_was_left(stem, &was_left, err) && remove_files(stem, err);
}

static bool create_files(struct ring *ring, struct error *err)
{
    char *folder = path_folder(ring->path);
    if (!folder)
        return error_no_memory(err);
    bool created = folder_create(ring->kept_path, err) &&
                   medium_create_file(&ring->medium, ring->path, ring->options.size, err) && folder_sync(folder, err);
    free(folder);
    return created;
}

static bool create_storage(struct ring *ring, struct error *err)
{
    if (!ring_discard(ring->options.stem, err))
        return false;
    ring->owns_files = true;

    struct ring_header *header = &ring->medium.header;
    header->capacity = ring_capacity_for(ring->options.size);
    header->started = ring->options.started;
    int status = uv_random(NULL, NULL, &header->salt, sizeof header->salt, 0, NULL);
    if (status != 0)
        return error_from_uv(err, status, "drawing a random number");
    history_start(&ring->history, header);
    ring->written = ring->history.head.position;
    return ring->options.in_memory ? medium_create_memory(&ring->medium, err) : create_files(ring, err);
}

bool ring_open(const struct ring_options *options, struct ring **out, struct error *err)
{
    if (options->size < RING_MIN_SIZE)
        return error_set(err, CAUSE_USAGE, "a ring needs at least %s", size_text(RING_MIN_SIZE).text);
    struct ring *ring = calloc(1, sizeof *ring);
    if (!ring)
        return error_no_memory(err);
    ring->options = *options;
    ring->options.patience = GREATER(options->patience, RING_LEAST_PATIENCE);
    ring->compressor.most_rate = options->in_memory ? 0 : options->most_compressed;
    ring->path = text_format("%s" RING_ENDING, options->stem);
    ring->kept_path = text_format("%s" RING_KEPT_ENDING, options->stem);
    ring->kept = kept_create(options->in_memory ? NULL : ring->kept_path);
    bool allocated = (ring->path && ring->kept_path && ring->kept) || error_no_memory(err);
    if (!allocated || !create_lock(ring, err) || !create_storage(ring, err) || !ring_start_threads(ring, err)) {
        ring_close(ring);
        return false;
    }
    *out = ring;
    return true;
}

void ring_stop(struct ring *ring, bool leaves_files)
{
    ring->owns_files &= !leaves_files;
    if (ring->has_lock)
        ring_ask_threads_to_stop(ring);
}

static bool is_pinned(const struct ring *ring)
{
    for (size_t i = 0; i < RING_MAX_PINS; i++)
        if (ring->pins[i])
            return true;
    return false;
}

/* The chunks go first, so that a stuck thread leaves nothing that the next start takes for a crash.
 * What cannot be removed is recovered, and then replaced, by that start. */
void ring_close(struct ring *ring)
{
    if (!ring)
        return;
    ring_stop(ring, false);
    if (ring->owns_files)
        path_remove(ring->path, NULL);
    ring_join_threads(ring);
    if (is_pinned(ring))
        return;
    if (ring->has_lock) {
        pins_free_released(ring);
        destroy_lock(ring);
    }
    medium_close(&ring->medium);
    if (ring->owns_files && !path_exists(ring->path))
        path_remove(ring->kept_path, NULL);
    kept_free(ring->kept);
    compressor_free(&ring->compressor);
    buffer_free(&ring->queue);
    free(ring->kept_path);
    free(ring->path);
    free(ring);
}

bool ring_add_paths(const struct ring *ring, struct string_list *paths)
{
    return ring->options.in_memory || (string_list_add(paths, ring->path) && string_list_add(paths, ring->kept_path));
}

static bool enqueue(struct ring *ring, struct ring_chunk *chunk, const void *data, uint32_t full_size)
{
    size_t length = frame_length(chunk->size);
    if (chunk->size > RING_MAX_CHUNK || ring->queue.size + length > RING_QUEUE_LIMIT)
        return false;
    uint8_t *room = buffer_reserve(&ring->queue, length);
    if (!room) {
        ring->queue.failed = false;
        return false;
    }
    struct frame frame = history_add(&ring->history, chunk, full_size);
    memset(room + length - FRAME_ALIGNMENT, 0, FRAME_ALIGNMENT);
    frame_encode(&frame, room);
    if (chunk->size)
        memcpy(room + FRAME_HEADER_SIZE, data, chunk->size);
    ring->queue.size += length;
    return true;
}

void ring_append(struct ring *ring, struct ring_chunk *chunk, const void *data)
{
    struct ring_chunk stored = *chunk;
    data = compressor_pack(&ring->compressor, &stored, data);
    uv_mutex_lock(&ring->lock);
    bool queued = enqueue(ring, &stored, data, chunk->size);
    if (!queued) {
        history_skip(&ring->history, &stored);
        ring->lagged_chunks++;
        ring->lost_chunks++;
        ring->lost_events += chunk->events;
    }
    chunk->sequence = stored.sequence;
    ring->queued_news += chunk->is_routine ? stored.size : RING_NEWSWORTHY;
    pins_follow_head(ring);
    ring_wake_writer(ring, ring->queue.size >= RING_BATCH_SIZE);
    uv_mutex_unlock(&ring->lock);
    if (!queued && ring->options.troubled)
        ring->options.troubled(ring->options.context);
}

bool ring_is_congested(struct ring *ring)
{
    uv_mutex_lock(&ring->lock);
    bool is_congested = ring->queue.size > RING_QUEUE_LIMIT / 2;
    uv_mutex_unlock(&ring->lock);
    return is_congested;
}

/* What a pin holds counts as held until it is released, so that feeds keep what it or a recovery needs. */
uint64_t ring_oldest_sequence(const struct ring *ring)
{
    uint64_t oldest = history_tail(&ring->history).sequence;
    uv_mutex_t *lock = (uv_mutex_t *)&ring->lock;
    uv_mutex_lock(lock);
    for (size_t i = 0; i < RING_MAX_PINS; i++)
        if (ring->pins[i] && ring->pins[i]->spill.origin.start.sequence < oldest)
            oldest = ring->pins[i]->spill.origin.start.sequence;
    uv_mutex_unlock(lock);
    return oldest;
}

static bool keep(struct ring *ring, const char *key, const void *data, size_t size, bool replaces)
{
    if (!kept_put(ring->kept, key, data, size, replaces))
        return false;
    uv_mutex_lock(&ring->lock);
    ring->queued_news += size; /* It matters only with the chunks that need it, and their sync covers it. */
    ring_wake_writer(ring, size >= RING_BATCH_SIZE);
    uv_mutex_unlock(&ring->lock);
    return true;
}

bool ring_keep_append(struct ring *ring, const char *key, const void *data, size_t size)
{
    return keep(ring, key, data, size, false);
}

bool ring_keep_replace(struct ring *ring, const char *key, const void *data, size_t size)
{
    return keep(ring, key, data, size, true);
}

void ring_forget(struct ring *ring, const char *key)
{
    uv_mutex_lock(&ring->lock);
    for (size_t i = 0; i < RING_MAX_PINS; i++)
        if (ring->pins[i] && !ring->pins[i]->is_sealed)
            kept_hold(ring->kept, key, &ring->pins[i]->kept);
    kept_forget(ring->kept, key);
    ring_wake_writer(ring, false);
    uv_mutex_unlock(&ring->lock);
}

void ring_measure(struct ring *ring, struct ring_health *out)
{
    const struct history *history = &ring->history;
    struct ring_point tail = history_tail(history);
    *out = (struct ring_health){
        .extent.wrapped = history_has_wrapped(history),
        .extent.complete_from = history_complete_from(history),
        .extent.last = history->last,
        .extent.events = history->head.events - tail.events,
        .extent.bytes = history->head.full_position - tail.full_position,
        .kept_bytes = kept_size(ring->kept),
    };
    uv_mutex_lock(&ring->lock);
    out->extent.lost_chunks = ring->lost_chunks;
    out->extent.lost_events = ring->lost_events;
    out->lagged_chunks = ring->lagged_chunks;
    for (size_t i = 0; i < COUNT_OF(ring->failures) && !out->failure.cause; i++)
        out->failure = ring->failures[i];
    if (ring_patience_left(ring) <= 0)
        error_set(&out->failure, CAUSE_TIMEOUT, "its disk does not answer");
    uv_mutex_unlock(&ring->lock);
}
