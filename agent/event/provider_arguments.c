#include "event/provider_arguments.h"

#include "base/array.h"
#include "base/buffer.h"
#include "base/string_list.h"
#include "base/text.h"

#include <stdlib.h>

/* The keys that can serve two askers. One with no separator is an interval. */
static const struct {
    const char *key, *separator;
} shared_keys[] = {
    {"FilterAndPayloadSpecs", "\n"},   {"FilterSpecs", ";"},      {"Metrics", ","},
    {"EventCounterIntervalSec", NULL}, {"RefreshInterval", NULL},
};

struct pairs {
    struct string_list keys, values;
};

static bool list_has_part(const char *list, const char *part, char separator)
{
    size_t size = strlen(part);
    for (const char *at = list; *part && (at = strstr(at, part)); at++) {
        if ((at == list || at[-1] == separator) && (!at[size] || at[size] == separator))
            return true;
    }
    return !*part;
}

static bool merge_value(const char *key, char **value, const char *other, struct error *err)
{
    if (strcmp(*value, other) == 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(shared_keys); i++) {
        const char *separator = shared_keys[i].separator;
        if (strcmp(shared_keys[i].key, key) != 0)
            continue;
        if (separator ? list_has_part(*value, other, *separator) : strtod(*value, NULL) <= strtod(other, NULL))
            return true;
        char *merged = separator ? text_format("%s%s%s", *value, separator, other) : text_copy(other);
        if (!merged)
            return error_no_memory(err);
        free(*value);
        *value = merged;
        return true;
    }
    return error_set(err, CAUSE_USAGE, "the argument %s is both \"%s\" and \"%s\"; keep one", key, *value, other);
}

static bool pairs_add(struct pairs *pairs, const char *key, const char *value, struct error *err)
{
    for (size_t i = 0; i < pairs->keys.count; i++) {
        if (strcmp(pairs->keys.items[i], key) == 0)
            return merge_value(key, &pairs->values.items[i], value, err);
    }
    return (string_list_add(&pairs->keys, key) && string_list_add(&pairs->values, value)) || error_no_memory(err);
}

/* Reads up to a semicolon outside quotes. */
static bool read_value(const char **at, struct buffer *value, struct error *err)
{
    bool is_quoted = false;
    for (; **at && (is_quoted || **at != ';'); ++*at) {
        if (**at == '"')
            is_quoted = !is_quoted;
        else
            buffer_append(value, *at, 1);
    }
    return !is_quoted || error_set(err, CAUSE_USAGE, "a quote in the arguments is never closed");
}

static bool pairs_parse(struct pairs *pairs, const char *text, struct error *err)
{
    bool ok = true;
    for (const char *at = text + strspn(text, "; "); ok && *at; at += strspn(at, "; ")) {
        size_t key_size = strcspn(at, "=;\"");
        if (!key_size || at[key_size] != '=')
            return error_set(err, CAUSE_USAGE, "\"%s\" is not KEY=VALUE; put a value that holds ; in double quotes",
                             at);
        char *key = text_copy_part(at, key_size);
        struct buffer value = {0};
        at += key_size + 1;
        ok = read_value(&at, &value, err) &&
             (key && !value.failed ? pairs_add(pairs, key, buffer_text(&value), err) : error_no_memory(err));
        buffer_free(&value);
        free(key);
    }
    return ok;
}

static char *pairs_text(const struct pairs *pairs)
{
    struct buffer text = {0};
    for (size_t i = 0; i < pairs->keys.count; i++) {
        const char *value = pairs->values.items[i], *quote = strpbrk(value, ";=") ? "\"" : "";
        buffer_printf(&text, "%s%s=%s%s%s", i ? ";" : "", pairs->keys.items[i], quote, value, quote);
    }
    return buffer_take(&text);
}

bool provider_arguments_merge(char **arguments, const char *more, struct error *err)
{
    struct pairs pairs = {0};
    bool ok = pairs_parse(&pairs, *arguments ? *arguments : "", err) && pairs_parse(&pairs, more, err);
    if (ok && pairs.keys.count) {
        free(*arguments);
        *arguments = pairs_text(&pairs);
        ok = *arguments || error_no_memory(err);
    }
    string_list_free(&pairs.keys);
    string_list_free(&pairs.values);
    return ok;
}
