/* A file of event lines: its events come in time order, and each one's line reads back as the same line. */
#include "format/formats.h"
#include "format/jsonl/line.h"
#include <stdlib.h>

static void check_round_trip(const struct event *event, struct jsonl_parser *parser)
{
    struct buffer first = {0}, second = {0}, scratch = {0};
    bool has_time;
    jsonl_append_event(&first, event, &scratch);
    const struct event *again = jsonl_parse_line(parser, buffer_text(&first), first.size, &has_time, NULL);
    if (again)
        jsonl_append_event(&second, again, &scratch);
    if (first.size <= JSONL_MAX_LINE && strcmp(buffer_text(&first), buffer_text(&second)) != 0)
        abort();
    buffer_free(&first);
    buffer_free(&second);
    buffer_free(&scratch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct memory_source memory = memory_source_over("input", data, size);
    struct reader *reader;
    struct error err;
    if (!jsonl_open(&memory.source, &reader, &err))
        return 0;
    struct jsonl_parser *parser = jsonl_parser_create();
    const struct event *event;
    for (int64_t last = INT64_MIN; reader->ops->next(reader, &event, &err) == READ_EVENT; last = event->time) {
        if (event->time < last)
            abort();
        check_round_trip(event, parser);
    }
    jsonl_parser_free(parser);
    reader_close(reader);
    return 0;
}
