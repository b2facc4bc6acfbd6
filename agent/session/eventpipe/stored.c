#include "session/eventpipe/stored.h"
#include <inttypes.h>
#include <stdio.h>

struct stored_key_text stored_key_text(uint32_t stream, enum stored_key key)
{
    struct stored_key_text out;
    snprintf(out.text, sizeof out.text, "dotnet-%" PRIu32 "%s", stream, key == STORED_RUNDOWN ? "-rundown" : "");
    return out;
}

void stored_append_item(struct buffer *out, uint32_t kind, const void *content, size_t size)
{
    buffer_append_u32(out, kind);
    buffer_append_u32(out, (uint32_t)size);
    buffer_append(out, content, size);
}

bool stored_next_item(struct cursor *items, uint32_t *kind, struct cursor *content)
{
    *kind = cursor_u32(items);
    uint32_t size = cursor_u32(items);
    const uint8_t *bytes = cursor_take(items, size);
    *content = cursor_over(bytes, bytes ? size : 0);
    return bytes != NULL;
}
