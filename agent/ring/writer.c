/* A ring's two threads. Syncing has its own, since a sync can take longer than the queue lasts. */
#include "base/array.h"
#include "ring/state.h"

#define GATHER_TIME (100 * MILLISECOND)
#define RETRY_TIME SECOND
/* A sync writes a whole page and the file system's journal, which is many times what an idle agent has to say. */
#define IDLE_SYNC_PERIODS 6
/* A batch that grew past this while the disk lagged gives its memory back. */
#define SPARE_BATCH_SIZE (2 * RING_BATCH_SIZE)
/* Well below the smallest ring, so that one write never laps itself. */
#define SLICE_SIZE ((size_t)256 * 1024)

void ring_wake_writer(struct ring *ring, bool is_urgent)
{
    if (!ring->has_work || (is_urgent && !ring->is_urgent))
        uv_cond_signal(&ring->work_came);
    ring->has_work = true;
    ring->is_urgent |= is_urgent;
}

int64_t ring_patience_left(const struct ring *ring)
{
    return ring->options.patience - (ring->busy_since ? (int64_t)(uv_hrtime() - ring->busy_since) : 0);
}

/* With the lock held: sleeps for the duration, or until *until is set or the ring closes. */
static void linger(struct ring *ring, uv_cond_t *condition, int64_t duration, const bool *until)
{
    uint64_t deadline = uv_hrtime() + (uint64_t)duration;
    for (uint64_t now; !*until && !ring->is_closing && (now = uv_hrtime()) < deadline;)
        uv_cond_timedwait(condition, &ring->lock, deadline - now);
}

static void note_outcome(struct ring *ring, enum ring_activity activity, const struct error *failure)
{
    uv_mutex_lock(&ring->lock);
    if (failure)
        ring->failures[activity] = *failure;
    else
        ring->failures[activity].cause = CAUSE_NONE;
    if (failure && ring->options.troubled && !ring->is_closing)
        ring->options.troubled(ring->options.context);
    uv_mutex_unlock(&ring->lock);
}

/* Writes the frames at the start of `frames`, about a slice's worth, and returns their length. */
static size_t write_slice(struct ring *ring, uint8_t *frames, size_t size)
{
    size_t length = 0;
    uint64_t chunks = 0, events = 0;
    for (; length < LESSER(size, SLICE_SIZE); chunks++) {
        struct ring_chunk chunk = frame_decode(frames + length).chunk;
        frame_set_checksum(frames + length, ring->medium.header.salt);
        events += chunk.events;
        length += frame_length(chunk.size);
    }
    pins_spill_before(ring, ring->written + length);
    struct error err;
    bool written = medium_write(&ring->medium, ring->written, frames, length, &err);

    uv_mutex_lock(&ring->lock);
    ring->written += length;
    ring->in_hand += length;
    ring->in_hand_size -= length;
    ring->busy_since = uv_hrtime();
    if (!written) {
        ring->lost_chunks += chunks;
        ring->lost_events += events;
    }
    uv_mutex_unlock(&ring->lock);
    note_outcome(ring, RING_WRITING, written ? NULL : &err);
    return length;
}

static void write_batch(struct ring *ring, struct buffer *batch)
{
    struct error err;
    pins_free_released(ring);
    note_outcome(ring, RING_KEEPING, kept_save(ring->kept, &err) ? NULL : &err);
    for (size_t done = 0; done < batch->size;)
        done += write_slice(ring, batch->data + done, batch->size - done);
    bool was_burst = batch->capacity > SPARE_BATCH_SIZE && batch->size < batch->capacity / 8;
    if (was_burst)
        buffer_free(batch);
    buffer_clear(batch);
}

/* With the lock held. False when the ring closes. */
static bool wait_for_work(struct ring *ring)
{
    if (ring->failures[RING_KEEPING].cause)
        linger(ring, &ring->work_came, RETRY_TIME, &ring->has_work);
    else
        while (!ring->has_work && !ring->is_closing)
            uv_cond_wait(&ring->work_came, &ring->lock);
    linger(ring, &ring->work_came, GATHER_TIME, &ring->is_urgent);
    ring->has_work = ring->is_urgent = false;
    return !ring->is_closing;
}

static void run_writer(void *context)
{
    struct ring *ring = context;
    struct buffer batch = {0};
    uv_mutex_lock(&ring->lock);
    while (wait_for_work(ring)) {
        struct buffer emptied = batch;
        batch = ring->queue;
        ring->queue = emptied;
        size_t news = ring->queued_news;
        ring->queued_news = 0;
        ring->in_hand = batch.data;
        ring->in_hand_size = batch.size;
        ring->busy_since = uv_hrtime();
        uv_mutex_unlock(&ring->lock);
        write_batch(ring, &batch);
        uv_mutex_lock(&ring->lock);
        ring->busy_since = 0;
        uv_cond_broadcast(&ring->writer_progressed);
        if (!ring->needs_sync)
            uv_cond_signal(&ring->sync_wanted);
        ring->needs_sync = true;
        ring->unsynced_news += news;
    }
    uv_mutex_unlock(&ring->lock);
    buffer_free(&batch);
}

/* With the lock held. False when the ring closes. */
static bool wait_for_sync_time(struct ring *ring)
{
    if (ring->failures[RING_SYNCING].cause)
        linger(ring, &ring->sync_wanted, RETRY_TIME, &ring->is_closing);
    else {
        while (!ring->needs_sync && !ring->is_closing)
            uv_cond_wait(&ring->sync_wanted, &ring->lock);
        int periods = 0;
        do
            linger(ring, &ring->sync_wanted, ring->options.sync_period, &ring->is_closing);
        while (ring->unsynced_news < RING_NEWSWORTHY && ++periods < IDLE_SYNC_PERIODS);
    }
    ring->needs_sync = false;
    ring->unsynced_news = 0;
    return !ring->is_closing;
}

static void run_syncer(void *context)
{
    struct ring *ring = context;
    uv_mutex_lock(&ring->lock);
    while (wait_for_sync_time(ring)) {
        uv_mutex_unlock(&ring->lock);
        struct error err;
        pins_sync(ring);
        bool synced = kept_sync(ring->kept, &err) && file_sync(&ring->medium.file, &err);
        note_outcome(ring, RING_SYNCING, synced ? NULL : &err);
        uv_mutex_lock(&ring->lock);
    }
    uv_mutex_unlock(&ring->lock);
}

bool ring_start_threads(struct ring *ring, struct error *err)
{
    int status = uv_thread_create(&ring->writer, run_writer, ring);
    ring->has_writer = status == 0;
    if (ring->has_writer && !ring->options.in_memory) {
        status = uv_thread_create(&ring->syncer, run_syncer, ring);
        ring->has_syncer = status == 0;
    }
    return status == 0 || error_from_uv(err, status, "starting a thread for %s", ring->path);
}

void ring_ask_threads_to_stop(struct ring *ring)
{
    uv_mutex_lock(&ring->lock);
    ring->is_closing = true;
    uv_cond_signal(&ring->work_came);
    uv_cond_signal(&ring->sync_wanted);
    uv_mutex_unlock(&ring->lock);
}

void ring_join_threads(struct ring *ring)
{
    if (ring->has_writer)
        uv_thread_join(&ring->writer);
    if (ring->has_syncer)
        uv_thread_join(&ring->syncer);
}
