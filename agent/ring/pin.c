/* Pins. The writer itself copies pinned bytes away before it overwrites them, so it cannot overtake the copy, and a
 * snapshot of a ring that is not about to wrap copies nothing twice. */
#include "base/array.h"
#include "base/text.h"
#include "ring/state.h"
#include "ring/view.h"
#include <stdlib.h>

#define SPILL_STEP ((size_t)64 * 1024)

static void pin_free(struct ring_pin *pin)
{
    if (!pin)
        return;
    file_close(&pin->spill);
    buffer_free(&pin->unwritten);
    free(pin->spill_path);
    free(pin);
}

static bool take_slot(struct ring *ring, struct ring_pin *pin)
{
    uv_mutex_lock(&ring->lock);
    while (pin->slot < RING_MAX_PINS && ring->pins[pin->slot])
        pin->slot++;
    if (pin->slot < RING_MAX_PINS)
        ring->pins[pin->slot] = pin;
    uv_mutex_unlock(&ring->lock);
    return pin->slot < RING_MAX_PINS;
}

bool ring_pin(struct ring *ring, const char *spill_path, struct ring_pin **out, struct error *err)
{
    struct ring_pin *pin = calloc(1, sizeof *pin);
    if (!pin || !(pin->spill_path = text_copy(spill_path))) {
        pin_free(pin);
        return error_no_memory(err);
    }
    const struct history *history = &ring->history;
    pin->ring = ring;
    pin->start = history_tail(history);
    pin->end = history->head;
    pin->spilled = pin->start.position;
    pin->limit = history->head.position + history->capacity;
    pin->wrapped = history_has_wrapped(history);
    pin->evicted_until = history->evicted_until;
    pin->complete_from = history_complete_from(history);
    if (!take_slot(ring, pin)) {
        pin_free(pin);
        return error_set(err, CAUSE_FAILED, "%d snapshots are under way already", RING_MAX_PINS);
    }
    *out = pin;
    return true;
}

void pins_follow_head(struct ring *ring)
{
    for (size_t i = 0; i < RING_MAX_PINS; i++) {
        struct ring_pin *pin = ring->pins[i];
        if (!pin || pin->is_sealed)
            continue;
        pin->overflowed = ring->history.head.position > pin->limit;
        if (!pin->overflowed)
            pin->end = ring->history.head;
    }
}

void ring_pin_seal(struct ring_pin *pin)
{
    struct ring *ring = pin->ring;
    kept_hold_all(ring->kept, &pin->kept);
    uv_mutex_lock(&ring->lock);
    pin->is_sealed = true;
    ring_wake_writer(ring, true);
    uv_mutex_unlock(&ring->lock);
}

bool ring_pin_overflowed(const struct ring_pin *pin)
{
    return pin->overflowed;
}

static bool spill(struct ring_pin *pin, uint64_t from, uint64_t to, struct error *err)
{
    if (!pin->spill.path && !file_open(pin->spill_path, FILE_MODE_NEW, &pin->spill, err))
        return false;
    uint8_t bytes[SPILL_STEP];
    for (uint64_t at = from; at < to; at += SPILL_STEP) {
        size_t size = (size_t)LESSER(SPILL_STEP, to - at);
        /* What cannot be read is one more torn chunk, and no reason to give up the rest. */
        if (!medium_read(&pin->ring->medium, at, bytes, size, NULL))
            memset(bytes, 0, size);
        if (!file_write_at(&pin->spill, at - pin->start.position, bytes, size, err))
            return false;
    }
    return true;
}

void pins_spill_until(struct ring *ring, uint64_t position)
{
    uv_mutex_lock(&ring->lock);
    for (size_t i = 0; i < RING_MAX_PINS; i++) {
        struct ring_pin *pin = ring->pins[i];
        uint64_t until = pin ? LESSER(position, pin->end.position) : 0;
        if (!pin || pin->failure.cause || until <= pin->spilled)
            continue;
        pin->is_spilling = true;
        uv_mutex_unlock(&ring->lock);
        struct error err;
        bool spilled = spill(pin, pin->spilled, until, &err);
        uv_mutex_lock(&ring->lock);
        if (spilled)
            pin->spilled = until;
        else
            pin->failure = err;
        pin->is_spilling = false;
        uv_cond_broadcast(&ring->writer_progressed);
        if (pin->is_released) {
            uv_mutex_unlock(&ring->lock);
            pin_free(pin);
            uv_mutex_lock(&ring->lock);
        }
    }
    uv_mutex_unlock(&ring->lock);
}

/* The ring is read first. Whatever the writer overwrote meanwhile had been spilled, and is then read from there. */
bool pin_read(struct ring_pin *pin, uint64_t position, void *data, size_t size, struct error *err)
{
    struct ring *ring = pin->ring;
    if (pin->unwritten_from ? !pin_read_stalled(pin, position, data, size, err)
                            : !medium_read(&ring->medium, position, data, size, err))
        return false;
    uv_mutex_lock(&ring->lock);
    uint64_t spilled = pin->spilled;
    bool failed = pin->failure.cause != CAUSE_NONE;
    uv_mutex_unlock(&ring->lock);
    if (failed)
        return error_set(err, pin->failure.cause, "pinning the history: %s", pin->failure.message);
    size_t got;
    return spilled <= position || file_read_at(&pin->spill, position - pin->start.position, data,
                                               (size_t)LESSER(size, spilled - position), &got, err);
}

/* With the lock held. False once the writer's current call has taken all the ring's patience. */
static bool await_writer(struct ring *ring)
{
    int64_t left = ring_patience_left(ring);
    if (left > 0)
        uv_cond_timedwait(&ring->writer_progressed, &ring->lock, (uint64_t)left);
    return left > 0;
}

bool ring_pin_view(struct ring_pin *pin, struct ring_view **out, struct error *err)
{
    struct ring *ring = pin->ring;
    uv_mutex_lock(&ring->lock);
    while (ring->written < pin->end.position && await_writer(ring))
        continue;
    if (ring->written < pin->end.position)
        pin_take_unwritten(pin);
    uv_mutex_unlock(&ring->lock);

    struct ring_view *view = pin->kept.failed || pin->unwritten.failed ? NULL : view_create();
    if (!view)
        return error_no_memory(err);
    view->pin = pin;
    view->header = ring->medium.header;
    view->kept = ring->kept;
    view->kept_set = &pin->kept;
    view->start = pin->start.position;
    view->end = pin->end.position;
    struct view_survey survey = view_survey(view);
    view_count_losses(view, &survey, pin->start, pin->end);
    view->extent.wrapped = pin->wrapped;
    view->extent.complete_from = pin->complete_from;
    return view_hand_over(view, out, err);
}

bool ring_pin_found_stall(const struct ring_pin *pin)
{
    return pin->unwritten_from != 0;
}

uint64_t ring_pin_events(const struct ring_pin *pin)
{
    return pin->end.events - pin->start.events;
}

void ring_pin_release(struct ring_pin *pin)
{
    if (!pin)
        return;
    struct ring *ring = pin->ring;
    kept_release(ring->kept, &pin->kept);
    uv_mutex_lock(&ring->lock);
    while (pin->is_spilling && await_writer(ring))
        continue;
    ring->pins[pin->slot] = NULL;
    ring_wake_writer(ring, false);
    char *spill_path = text_copy(pin->spill_path);
    bool is_left_to_writer = pin->is_released = pin->is_spilling;
    uv_mutex_unlock(&ring->lock);
    if (!is_left_to_writer)
        pin_free(pin);
    if (spill_path)
        path_remove(spill_path, NULL);
    free(spill_path);
}
