#include "format/tracedat/head_input.h"
#include <string.h>

bool head_damaged(struct head_input *in, const char *what)
{
    return error_set(in->err, CAUSE_DAMAGED, "%s", what);
}

static bool check_remaining(struct head_input *in, uint64_t size)
{
    uint64_t end = in->source->size;
    return (in->offset <= end && size <= end - in->offset) || head_damaged(in, "the file ends inside its header");
}

bool head_read_bytes(struct head_input *in, void *data, size_t size)
{
    if (!check_remaining(in, size) || (size > 0 && !in->source->read_at(in->source, in->offset, data, size, in->err)))
        return false;
    in->offset += size;
    return true;
}

bool head_read_number(struct head_input *in, size_t width, uint64_t *out)
{
    *out = 0;
    return head_read_bytes(in, out, width);
}

bool head_read_label(struct head_input *in, char label[HEAD_MAX_LABEL])
{
    for (size_t i = 0; i < HEAD_MAX_LABEL; i++) {
        if (!head_read_bytes(in, &label[i], 1))
            return false;
        if (!label[i])
            return true;
    }
    return head_damaged(in, "a name has no end");
}

bool head_expect_label(struct head_input *in, const char *expected)
{
    char label[HEAD_MAX_LABEL];
    uint64_t start = in->offset;
    if (!head_read_label(in, label))
        return false;
    if (strcmp(label, expected) == 0)
        return true;
    in->offset = start;
    return error_set(in->err, CAUSE_DAMAGED, "the section \"%s\" is missing", expected);
}

bool head_read_sized(struct head_input *in, size_t width, struct buffer *out)
{
    uint64_t size;
    if (!head_read_number(in, width, &size) || !check_remaining(in, size))
        return false;
    if (!out) {
        in->offset += size;
        return true;
    }
    if (size > HEAD_MAX_TEXT)
        return head_damaged(in, "a section of the header is larger than 256MB");
    buffer_clear(out);
    uint8_t *room = buffer_reserve(out, (size_t)size + 1);
    if (!room)
        return error_no_memory(in->err);
    out->size = (size_t)size;
    room[size] = '\0';
    return head_read_bytes(in, room, (size_t)size);
}
