#include "report/field_text.h"
#include "base/text.h"
#include "report/event_text.h"

#define ELLIPSIS "\xE2\x80\xA6"

const char *field_text(const struct event *event, const char *name, struct text_scratch *scratch)
{
    struct value value;
    buffer_clear(&scratch->text);
    if (event_field(event, name, &scratch->value, &value) && value.kind != VALUE_NULL)
        value_append_text(&scratch->text, &value);
    return buffer_text(&scratch->text);
}

const char *fields_text(const struct event *event, struct text_scratch *scratch)
{
    buffer_clear(&scratch->text);
    event_text_append_fields(&scratch->text, event, &scratch->value);
    const char *text = buffer_text(&scratch->text);
    return text + (*text == ' ');
}

void text_extend(char *destination, size_t capacity, const char *more)
{
    size_t used = strlen(destination), size = strlen(more);
    if (used + size + sizeof ELLIPSIS <= capacity) {
        memcpy(destination + used, more, size + 1);
    } else if (used + sizeof ELLIPSIS <= capacity && !text_ends_with(destination, ELLIPSIS)) {
        text_put(destination + used, capacity - used - (sizeof ELLIPSIS - 1), more);
        memcpy(destination + strlen(destination), ELLIPSIS, sizeof ELLIPSIS);
    }
}

void text_scratch_free(struct text_scratch *scratch)
{
    buffer_free(&scratch->text);
    buffer_free(&scratch->value);
}
