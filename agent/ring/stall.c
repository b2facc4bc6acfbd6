/* A pin whose ring's writer is stuck. The chunks that it has yet to write are the newest, and so the incident: they
 * are taken from memory. The rest is read from a disk that may not answer either. */
#include "base/array.h"
#include "base/text.h"
#include "os/task.h"
#include "ring/state.h"
#include <stdlib.h>

/* The writer may be filling in a checksum at any moment, so those are worked out anew and not read. */
static void copy_frames(struct ring_pin *pin, const uint8_t *frames, size_t size)
{
    for (size_t at = 0, length; at < size && pin->unwritten_from + pin->unwritten.size < pin->end.position;
         at += length) {
        length = frame_length(frame_decode(frames + at).chunk.size);
        uint8_t *room = buffer_reserve(&pin->unwritten, length);
        if (!room)
            return;
        memcpy(room + FRAME_POSITION_AT, frames + at + FRAME_POSITION_AT, length - FRAME_POSITION_AT);
        frame_set_checksum(room, pin->ring->medium.header.salt);
        pin->unwritten.size += length;
    }
}

void pin_take_unwritten(struct ring_pin *pin)
{
    const struct ring *ring = pin->ring;
    pin->unwritten_from = ring->written;
    copy_frames(pin, ring->in_hand, ring->in_hand_size);
    copy_frames(pin, ring->queue.data, ring->queue.size);
}

struct reading {
    struct task task;
    struct medium medium; /* It borrows the descriptor, since the ring may be closed before the read returns. */
    uint64_t position;
    size_t size;
    struct error error;
    uint8_t bytes[];
};

static void read_bytes(struct task *task)
{
    struct reading *reading = (struct reading *)task;
    medium_read(&reading->medium, reading->position, reading->bytes, reading->size, &reading->error);
}

static void free_reading(struct task *task)
{
    free(((struct reading *)task)->medium.file.path);
    free(task);
}

static bool read_within_patience(struct ring *ring, uint64_t position, void *data, size_t size, struct error *err)
{
    if (ring->options.in_memory)
        return medium_read(&ring->medium, position, data, size, err);
    struct reading *reading = malloc(sizeof *reading + size);
    if (!reading)
        return error_no_memory(err);
    *reading = (struct reading){
        .task = {.work = read_bytes, .free = free_reading, .subject = ring->medium.header.salt},
        .medium = {.header = ring->medium.header, .file = {ring->medium.file.descriptor, text_copy(ring->path)}},
        .position = position,
        .size = size,
    };
    if (!reading->medium.file.path) {
        free(reading);
        return error_no_memory(err);
    }
    if (!task_run(&reading->task, ring->options.patience, err))
        return error_wrap(err, "reading %s", ring->path);
    bool is_read = !reading->error.cause || error_set(err, reading->error.cause, "%s", reading->error.message);
    if (is_read)
        memcpy(data, reading->bytes, size);
    free_reading(&reading->task);
    return is_read;
}

bool pin_read_stalled(struct ring_pin *pin, uint64_t position, void *data, size_t size, struct error *err)
{
    size_t written = position < pin->unwritten_from ? (size_t)LESSER(size, pin->unwritten_from - position) : 0;
    if (written < size)
        memcpy((uint8_t *)data + written, pin->unwritten.data + (position + written - pin->unwritten_from),
               size - written);
    return !written || read_within_patience(pin->ring, position, data, written, err);
}
