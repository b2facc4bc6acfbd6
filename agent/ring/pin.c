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
    file_close(&pin->spill.file);
    if (pin->has_file)
        path_remove(pin->spill_path, NULL);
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
    pin->spill.origin =
        (struct spill_origin){history_tail(history), history_has_wrapped(history), history_complete_from(history)};
    pin->end = history->head;
    pin->spilled = pin->spill.origin.start.position;
    pin->limit = history->head.full_position + history->capacity;
    if (!take_slot(ring, pin)) {
        pin_free(pin);
        return error_set(err, CAUSE_FAILED, "%d snapshots are under way already", RING_MAX_PINS);
    }
    *out = pin;
    return true;
}

void pins_follow_head(struct ring *ring)
{
    uint64_t head = ring->history.head.full_position;
    for (size_t i = 0; i < RING_MAX_PINS; i++) {
        struct ring_pin *pin = ring->pins[i];
        if (!pin)
            continue;
        pin->is_outrun = head - pin->spill.origin.start.full_position > history_least_held(ring->history.capacity);
        if (pin->is_sealed)
            continue;
        pin->overflowed = head > pin->limit;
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
    if (!pin->spill.file.path && !spill_create(&pin->spill, pin->spill_path, pin->ring->medium.header.salt, err))
        return false;
    uint8_t bytes[SPILL_STEP];
    for (uint64_t at = from; at < to; at += SPILL_STEP) {
        size_t size = (size_t)LESSER(SPILL_STEP, to - at);
        /* What cannot be read is one more torn chunk, and no reason to give up the rest. */
        if (!medium_read(&pin->ring->medium, at, bytes, size, NULL))
            memset(bytes, 0, size);
        if (!spill_write(&pin->spill, at, bytes, size, err))
            return false;
    }
    return true;
}

/* The file is begun before anything is overwritten, since a recovery learns from it where the pin starts. */
void pins_spill_before(struct ring *ring, uint64_t head)
{
    uint64_t capacity = ring->medium.header.capacity;
    uv_mutex_lock(&ring->lock);
    for (size_t i = 0; i < RING_MAX_PINS; i++) {
        struct ring_pin *pin = ring->pins[i];
        if (!pin || pin->failure.cause || !pin->is_outrun)
            continue;
        uint64_t until = GREATER(pin->spilled, LESSER(head - capacity, pin->end.position));
        pin->has_file = true;
        uv_mutex_unlock(&ring->lock);
        struct error err;
        bool spilled = spill(pin, pin->spilled, until, &err);
        uv_mutex_lock(&ring->lock);
        if (spilled)
            pin->spilled = until;
        else
            pin->failure = err;
    }
    uv_mutex_unlock(&ring->lock);
}

/* By name, since a pin may be freed meanwhile. */
void pins_sync(struct ring *ring)
{
    struct string_list paths = {0};
    uv_mutex_lock(&ring->lock);
    for (size_t i = 0; i < RING_MAX_PINS; i++)
        if (ring->pins[i] && ring->pins[i]->has_file)
            string_list_add(&paths, ring->pins[i]->spill_path);
    uv_mutex_unlock(&ring->lock);
    for (size_t i = 0; i < paths.count; i++)
        path_sync(paths.items[i], NULL);
    string_list_free(&paths);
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
    return spill_overlay(&pin->spill, spilled, position, data, size, err);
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
    view->start = pin->spill.origin.start.position;
    view->end = pin->end.position;
    struct view_survey survey = view_survey(view);
    view_count_losses(view, &survey, pin->spill.origin.start, pin->end);
    view->extent.wrapped = pin->spill.origin.wrapped;
    view->extent.complete_from = pin->spill.origin.complete_from;
    return view_hand_over(view, out, err);
}

bool ring_pin_found_stall(const struct ring_pin *pin)
{
    return pin->unwritten_from != 0;
}

uint64_t ring_pin_events(const struct ring_pin *pin)
{
    return pin->end.events - pin->spill.origin.start.events;
}

void ring_pin_release(struct ring_pin *pin)
{
    if (!pin)
        return;
    struct ring *ring = pin->ring;
    kept_release(ring->kept, &pin->kept);
    uv_mutex_lock(&ring->lock);
    ring->pins[pin->slot] = NULL;
    pin->next_released = ring->released;
    ring->released = pin;
    ring_wake_writer(ring, pin->has_file);
    uv_mutex_unlock(&ring->lock);
}

void pins_free_released(struct ring *ring)
{
    uv_mutex_lock(&ring->lock);
    struct ring_pin *pin = ring->released;
    ring->released = NULL;
    uv_mutex_unlock(&ring->lock);
    for (struct ring_pin *next; pin; pin = next) {
        next = pin->next_released;
        pin_free(pin);
    }
}
