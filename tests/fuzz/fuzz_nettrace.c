/* Reads any bytes as a nettrace file, with every field and frame, and checks that the events come in order. */
#include "analysis/processes.h"
#include "event/value.h"
#include "format/formats.h"
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct memory_source source = memory_source_over("fuzz.nettrace", data, size);
    struct reader *reader = NULL;
    struct error err;
    if (!nettrace_open(&source.source, &reader, &err))
        return 0;
    struct processes processes = {0};
    struct buffer text = {0};
    const struct event *event = NULL;
    for (int64_t before = INT64_MIN; reader->ops->next(reader, &event, &err) == READ_EVENT; before = event->time) {
        if (event->time < before && !reader->damaged)
            abort();
        buffer_clear(&text);
        value_append_text(&text, &(struct value){.kind = VALUE_MAP, .items = event_fields(event)});
        processes_learn(&processes, event);
    }
    processes_free(&processes);
    buffer_free(&text);
    reader_close(reader);
    return 0;
}
