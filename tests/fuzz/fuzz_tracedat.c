/* Reads a trace.dat to its end, with every field and frame. */
#include "event/value.h"
#include "format/formats.h"

static void read_event(struct reader *reader, const struct event *event, struct buffer *scratch, struct buffer *text)
{
    struct value_walk walk = event_fields(event);
    struct value value;
    buffer_clear(text);
    for (const char *name; value_next(&walk, &name, scratch, &value);)
        value_append_text(text, &value);
    for (size_t i = 0; i < event->frame_count; i++)
        reader->ops->name_frame(reader, event, event->frames[i], text);
    if (event->process)
        buffer_append_text(text, event->process);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct memory_source source = memory_source_over("fuzz.dat", data, size);
    struct reader *reader;
    struct error err;
    if (!tracedat_open(&source.source, &reader, &err))
        return 0;
    struct buffer scratch = {0}, text = {0};
    for (const struct event *event; reader->ops->next(reader, &event, &err) == READ_EVENT;)
        read_event(reader, event, &scratch, &text);
    buffer_free(&scratch);
    buffer_free(&text);
    reader_close(reader);
    return 0;
}
