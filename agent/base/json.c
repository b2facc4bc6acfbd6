#include "base/json.h"
#include "base/unicode.h"

const char *json_text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

long long json_count_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

json_t *json_repaired_string(const char *text)
{
    struct buffer repaired = {0};
    utf8_append_repaired(&repaired, text, strlen(text));
    json_t *string = repaired.failed ? NULL : json_string(buffer_text(&repaired));
    buffer_free(&repaired);
    return string;
}

json_t *json_from_list(const struct string_list *list)
{
    json_t *array = json_array();
    for (size_t i = 0; array && i < list->count; i++) {
        if (json_array_append_new(array, json_repaired_string(list->items[i])) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static int append_part(const char *part, size_t size, void *out)
{
    buffer_append(out, part, size);
    return 0;
}

void json_append_compact(struct buffer *out, const json_t *document)
{
    if (!document || json_dump_callback(document, append_part, out, JSON_COMPACT) != 0)
        out->failed = true;
}

bool json_add_to_list(const json_t *array, struct string_list *list)
{
    size_t index;
    const json_t *item;
    json_array_foreach (array, index, item)
        if (json_is_string(item) && !string_list_add(list, json_string_value(item)))
            return false;
    return true;
}
