#include "analysis/field_text.h"
#include "analysis/event_text.h"
#include "base/text.h"

#define BRIDGE_PROVIDER "Microsoft-Diagnostics-DiagnosticSource"
#define HOSTING_PREFIX "Microsoft.AspNetCore.Hosting."
#define ELLIPSIS "\xE2\x80\xA6"

const char *field_text(const struct event *event, const char *name, struct text_scratch *scratch)
{
    struct value value;
    buffer_clear(&scratch->text);
    if (event_field(event, name, &scratch->value, &value) && value.kind != VALUE_NULL)
        value_append_text(&scratch->text, &value);
    return buffer_text(&scratch->text);
}

/* Such an event buries what it says under its source's name and a list of {Key, Value}. */
static bool append_bridged(const struct event *event, struct text_scratch *scratch)
{
    struct value list, pair, part;
    const char *name;
    if (strcmp(event->schema->provider, BRIDGE_PROVIDER) != 0 ||
        !event_field(event, "Arguments", &scratch->value, &list) || list.kind != VALUE_LIST)
        return false;
    field_text(event, "EventName", scratch);
    if (text_starts_with(buffer_text(&scratch->text), HOSTING_PREFIX))
        buffer_consume(&scratch->text, strlen(HOSTING_PREFIX));
    while (value_next(&list.items, &name, &scratch->value, &pair) && pair.kind == VALUE_MAP) {
        for (char separator = ' '; value_next(&pair.items, &name, &scratch->value, &part); separator = '=') {
            buffer_append_u8(&scratch->text, (uint8_t)separator);
            value_append_text(&scratch->text, &part);
        }
    }
    return true;
}

const char *fields_text(const struct event *event, struct text_scratch *scratch)
{
    buffer_clear(&scratch->text);
    if (!append_bridged(event, scratch))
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
