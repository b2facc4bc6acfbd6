/* The events of a cpu.samples file. */
#include "base/array.h"
#include "base/units.h"
#include "format/formats.h"
#include "format/samples/events.h"
#include <stdlib.h>

#define WINDOW_SIZE (256 * KILOBYTE)

struct samples_reader {
    struct reader reader;
    struct byte_source *source;
    struct schema *schemas[SAMPLE_TYPE_COUNT];
    uint64_t offset;      /* Of the next record. */
    struct cursor unread; /* Of the window, from that record on. */
    int64_t latest;
    struct sample_record record;
    uint8_t window[WINDOW_SIZE];
};

static bool fill_window(struct samples_reader *self, struct error *err)
{
    size_t size = (size_t)LESSER(self->source->size - self->offset, WINDOW_SIZE);
    if (cursor_left(&self->unread) >= LESSER(size, SAMPLES_MAX_RECORD))
        return true;
    self->unread = cursor_over(self->window, size);
    return self->source->read_at(self->source, self->offset, self->window, size, err);
}

static enum read_result next_event(struct reader *reader, const struct event **event, struct error *err)
{
    struct samples_reader *self = CONTAINER_OF(reader, struct samples_reader, reader);
    struct sample_record *record = &self->record;
    while (self->offset < self->source->size) {
        if (!fill_window(self, err))
            return READ_FAILED;
        const uint8_t *start = self->unread.at;
        if (!sample_record_take(&self->unread, record)) {
            reader_note_damage(reader, self->source, self->offset,
                               "a record is damaged or cut; the rest of the file is not read");
            self->offset = self->source->size;
            break;
        }
        reader->bytes_done = self->offset += (uint64_t)(self->unread.at - start);
        if (record->type < SAMPLE_TYPE_COUNT) {
            record->event.schema = self->schemas[record->type];
            record->event.time = self->latest = GREATER(self->latest, record->event.time);
            *event = &record->event;
            return READ_EVENT;
        }
    }
    return READ_END;
}

static void close_reader(struct reader *reader)
{
    struct samples_reader *self = CONTAINER_OF(reader, struct samples_reader, reader);
    for (size_t i = 0; i < SAMPLE_TYPE_COUNT; i++)
        schema_release(self->schemas[i]);
    free(self);
}

bool samples_recognise(const uint8_t *head, size_t size)
{
    return size >= SAMPLES_MAGIC_SIZE && memcmp(head, SAMPLES_MAGIC, SAMPLES_MAGIC_SIZE - 1) == 0;
}

bool samples_open(struct byte_source *source, struct reader **out, struct error *err)
{
    static const struct reader_ops ops = {.next = next_event, .close = close_reader};
    uint8_t magic[SAMPLES_MAGIC_SIZE];
    if (!source->read_at(source, 0, magic, sizeof magic, err))
        return false;
    if (memcmp(magic, SAMPLES_MAGIC, sizeof magic) != 0)
        return error_set(err, CAUSE_TOO_NEW, "%s: offset 0: these samples need a later release of flightrec",
                         source->name);
    struct samples_reader *self = calloc(1, sizeof *self);
    if (!self)
        return error_no_memory(err);
    self->reader.ops = &ops;
    self->source = source;
    self->offset = SAMPLES_MAGIC_SIZE;
    self->unread = cursor_over(NULL, 0);
    for (enum sample_type type = 0; type < SAMPLE_TYPE_COUNT; type++) {
        if (!(self->schemas[type] = sample_schema_create(type))) {
            reader_close(&self->reader);
            return error_no_memory(err);
        }
    }
    *out = &self->reader;
    return true;
}
