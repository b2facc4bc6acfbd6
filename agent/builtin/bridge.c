#include "builtin/bridge.h"

#include "base/cursor.h"

#include <stdlib.h>

/* An event's few names are all told apart by their first letters, so few comparisons get further. */
static inline bool is_called(const struct stored_text *text, const char *name)
{
    return *text->name == *name && strcmp(text->name, name) == 0;
}

bool bridged_read(const struct event *event, struct bridged *out)
{
    out->count = event_texts(event, out->texts, BRIDGE_MOST_TEXTS);
    for (out->name = out->texts; out->name < out->texts + out->count; out->name++) {
        if (is_called(out->name, "EventName"))
            return true;
    }
    return false;
}

static inline bool is_spelt(const struct stored_text *text, const char *ascii, size_t length)
{
    if (text->type != FIELD_UTF16)
        return stored_text_has_bytes(text, ascii, length);
    if (text->size != 2 * length)
        return false;
    for (size_t i = 0; i < length; i++) {
        if (load_u16(text->at + 2 * i) != ascii[i])
            return false;
    }
    return true;
}

const struct stored_text *bridged_property(const struct bridged *bridged, const char *ascii_key)
{
    size_t length = strlen(ascii_key);
    for (const struct stored_text *key = bridged->texts; key + 1 < bridged->texts + bridged->count; key++) {
        if (is_spelt(key, ascii_key, length) && strcmp(key->name, "Key") == 0 && strcmp(key[1].name, "Value") == 0)
            return key + 1;
    }
    return NULL;
}

void bridged_text(struct deriver *deriver, const struct bridged *bridged, const char *ascii_key, char *out,
                  size_t capacity)
{
    const struct stored_text *text = bridged_property(bridged, ascii_key);
    struct value value;
    out[0] = '\0';
    if (text && stored_text_read(text, &deriver->scratch, &value))
        value_put_text(&value, out, capacity);
}

int64_t bridged_integer(struct deriver *deriver, const struct bridged *bridged, const char *ascii_key)
{
    char digits[24];
    bridged_text(deriver, bridged, ascii_key, digits, sizeof digits);
    return strtoll(digits, NULL, 10);
}
