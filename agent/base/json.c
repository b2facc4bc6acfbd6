#include "base/json.h"
#include "base/unicode.h"
#include "base/units.h"

/* What Jansson and the heap take, rounded up. A place is that of a value in its container, with a number's own. */
enum { OBJECT_MEMORY = 224, ARRAY_MEMORY = 128, STRING_MEMORY = 96, PLACE_MEMORY = 56 };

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

uint64_t json_memory_for(const char **at, const char *end)
{
    const char *next = *at;
    uint64_t memory = 0;
    for (size_t depth = 0; next < end;) {
        char token = *next++;
        if (token == '"') {
            for (memory += STRING_MEMORY; next < end && *next++ != '"'; memory++)
                if (next[-1] == '\\' && next < end)
                    next++, memory++;
        } else if (token == '{' || token == '[') {
            depth++;
            memory += token == '{' ? PLACE_MEMORY + OBJECT_MEMORY : PLACE_MEMORY + ARRAY_MEMORY;
        } else if (token == ',') {
            memory += PLACE_MEMORY;
        } else if ((token == '}' || token == ']') && depth-- <= 1) {
            break;
        }
    }
    *at = next;
    return memory;
}

json_t *json_parse(const char *text, size_t size, uint64_t memory, struct error *err)
{
    if (json_memory_for(&(const char *){text}, text + size) > memory) {
        error_set(err, CAUSE_DAMAGED, "its values would take more than the limit of %s of memory",
                  size_text(memory).text);
        return NULL;
    }
    json_error_t fault;
    json_t *document = json_loadb(text, size, JSON_ALLOW_NUL, &fault);
    if (!document)
        error_set(err, CAUSE_DAMAGED, "offset %d: %s", fault.position, fault.text);
    return document;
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
