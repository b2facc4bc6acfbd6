#include "network/frame.h"
#include "base/json.h"
#include "base/units.h"

#define MAX_HEAD (8 * MEGABYTE)
#define MAX_HEAD_MEMORY (32 * MEGABYTE)

void frame_append(struct buffer *out, json_int_t call, json_t *head, const void *data, size_t size)
{
    struct buffer text = {0};
    out->failed |= json_object_set_new(head, "call", json_integer(call)) != 0;
    json_append_compact(&text, head);
    buffer_append_u32(out, (uint32_t)text.size);
    buffer_append_u32(out, (uint32_t)size);
    buffer_append(out, text.data, text.size);
    buffer_append(out, data, size);
    out->failed |= text.failed;
    buffer_free(&text);
    json_decref(head);
}

enum frame_result frame_parse(const struct buffer *bytes, struct frame *out)
{
    uint32_t sizes[2];
    if (bytes->size < sizeof sizes)
        return bytes->failed ? FRAME_DAMAGED : FRAME_UNFINISHED;
    memcpy(sizes, bytes->data, sizeof sizes);
    if (bytes->failed || sizes[0] > MAX_HEAD || sizes[1] > FRAME_CHUNK)
        return FRAME_DAMAGED;
    size_t length = sizeof sizes + sizes[0] + sizes[1];
    if (bytes->size < length)
        return FRAME_UNFINISHED;
    const uint8_t *text = bytes->data + sizeof sizes;
    *out = (struct frame){json_parse((const char *)text, sizes[0], MAX_HEAD_MEMORY, NULL), text + sizes[0], sizes[1],
                          length};
    if (json_is_object(out->head))
        return FRAME_WHOLE;
    json_decref(out->head);
    return FRAME_DAMAGED;
}
