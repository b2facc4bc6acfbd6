/* Any bytes as an .etl file, and as a manifest or saved names beside one.
 * Every field and frame of every event is read. */
#include "analysis/processes.h"
#include "event/value.h"
#include "format/etl/decoder.h"
#include "format/etl/process_names.h"
#include "format/etl/scope.h"
#include "format/formats.h"
#include <stdlib.h>

static void read_whole(struct processes *processes, const struct event *event, struct buffer *scratch,
                       struct buffer *text)
{
    const char *name;
    struct value value;
    buffer_clear(text);
    for (struct value_walk walk = event_fields(event); value_next(&walk, &name, scratch, &value);)
        value_append_text(text, &value);
    processes_learn(processes, event);
    for (size_t i = 0; i < event->frame_count; i++)
        processes_find_module(processes, event->pid, event->frames[i], event->time);
}

static void read_log(const uint8_t *data, size_t size)
{
    struct memory_source memory = memory_source_over("input", data, size);
    struct byte_source *source = &memory.source;
    struct reader *reader;
    if (!etl_open(&source, 1, NULL, 0, &reader, NULL))
        return;
    struct processes processes = {0};
    struct buffer scratch = {0}, text = {0};
    const struct event *event;
    for (int64_t last = INT64_MIN; reader->ops->next(reader, &event, NULL) == READ_EVENT; last = event->time) {
        if (event->time < last)
            abort();
        read_whole(&processes, event, &scratch, &text);
    }
    processes_free(&processes);
    buffer_free(&scratch);
    buffer_free(&text);
    reader_close(reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (etl_recognise(data, size)) {
        read_log(data, size);
        return 0;
    }
    struct etl_decoder *decoder = etl_decoder_create(NULL, NULL);
    if (decoder)
        etl_decoder_add_manifest(decoder, data, size, NULL);
    etl_decoder_free(decoder);
    struct etl_process_names names = {0};
    etl_process_names_load(&names, data, size, NULL);
    etl_process_names_find(&names, 7, INT64_MAX);
    etl_process_names_free(&names);
    struct etl_scope scope = {0};
    etl_scope_load(&scope, data, size, NULL);
    etl_scope_free(&scope);
    return 0;
}
