#include "analysis/documents.h"
#include "analysis/field_text.h"
#include "analysis/item_set.h"
#include "analysis/symbols.h"
#include "base/timestamp.h"
#include <stdlib.h>

#define FRAME_CAPACITY 300

json_t *json_from_time(int64_t time)
{
    return json_string(timestamp_text(time).text);
}

json_t *json_from_id(uint32_t id)
{
    return id == EVENT_NO_ID ? json_null() : json_integer(id);
}

json_t *json_from_long_text(const char *text, size_t capacity)
{
    char *cut = calloc(1, capacity);
    if (!cut)
        return NULL;
    text_extend(cut, capacity, text);
    json_t *string = json_repaired_string(cut);
    free(cut);
    return string;
}

json_t *json_from_frame(struct input *input, uint64_t address, struct buffer *scratch)
{
    buffer_clear(scratch);
    symbols_append_name(input, address, scratch);
    return json_from_long_text(buffer_text(scratch), FRAME_CAPACITY);
}

uint64_t stack_key(struct input *input, const struct event *event, struct buffer *scratch)
{
    buffer_clear(scratch);
    for (size_t i = 0; i < event->frame_count; i++) {
        symbols_append_name(input, event->frames[i], scratch);
        buffer_append_u8(scratch, '\n');
    }
    return key_with_text(0, buffer_text(scratch));
}
