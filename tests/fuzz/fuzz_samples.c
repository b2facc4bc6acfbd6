/* A cpu.samples file: its events come in time order, decode, and can be entered in the table of code. */
#include "analysis/processes.h"
#include "format/formats.h"
#include "format/jsonl/line.h"
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct memory_source memory = memory_source_over("input", data, size);
    struct reader *reader;
    struct error err;
    if (!samples_recognise(data, size) || !samples_open(&memory.source, &reader, &err))
        return 0;
    struct processes processes = {0};
    struct buffer line = {0}, scratch = {0};
    const struct event *event;
    for (int64_t last = 0; reader->ops->next(reader, &event, &err) == READ_EVENT; last = event->time) {
        if (event->time < last)
            abort();
        buffer_clear(&line);
        jsonl_append_event(&line, event, &scratch);
        processes_learn(&processes, event);
    }
    processes_free(&processes);
    buffer_free(&line);
    buffer_free(&scratch);
    reader_close(reader);
    return 0;
}
