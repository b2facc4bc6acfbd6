/* What arrives on the control channel, cut into reads at a point that the input chooses. */
#include "control/wire.h"
#include "format/jsonl/line.h"
#include <stdlib.h>

static size_t take_lines(struct message_lines *lines, struct jsonl_parser *parser)
{
    size_t size, taken = 0;
    for (const char *line; (line = message_lines_next(lines, &size)); taken += size + 1) {
        struct error err;
        bool has_time;
        json_t *message = control_decode(line, size, &err);
        if (message)
            control_check_reply(message, &err);
        json_decref(message);
        jsonl_parse_line(parser, line, size, &has_time, &err);
    }
    return taken;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct message_lines lines = {0};
    struct jsonl_parser *parser = jsonl_parser_create();
    size_t cut = size ? data[0] % size : 0;
    buffer_append(&lines.bytes, data, cut);
    size_t taken = take_lines(&lines, parser);
    buffer_append(&lines.bytes, data + cut, size - cut);
    taken += take_lines(&lines, parser);
    if (taken + message_lines_pending(&lines) != size)
        abort();
    jsonl_parser_free(parser);
    buffer_free(&lines.bytes);
    return 0;
}
