#include "event/provider_arguments.h"

#include "base/array.h"
#include "base/buffer.h"
#include "base/string_list.h"
#include "base/text.h"
#include "base/unicode.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* The keys that can serve two askers. */
static const struct shared_key {
    const char *key;
    enum { IS_LIST, IS_INTERVAL, IS_LIMIT } kind;
    const char *separator;
} shared_keys[] = {
    {"FilterAndPayloadSpecs", IS_LIST, "\n"},
    {"FilterSpecs", IS_LIST, ";"},
    {"Metrics", IS_LIST, ","},
    {"EventCounterIntervalSec", IS_INTERVAL, NULL},
    {"RefreshInterval", IS_INTERVAL, NULL},
    {"MaxTimeSeries", IS_LIMIT, NULL},
    {"MaxHistograms", IS_LIMIT, NULL},
};

static const struct shared_key *shared_key_named(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(shared_keys); i++)
        if (strcmp(shared_keys[i].key, key) == 0)
            return &shared_keys[i];
    return NULL;
}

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

static bool replace_text(char **text, char *replacement, struct error *err)
{
    if (!replacement)
        return error_no_memory(err);
    free(*text);
    *text = replacement;
    return true;
}

static bool merge_value(const char *key, char **value, const char *other, struct error *err)
{
    const struct shared_key *shared = shared_key_named(key);
    if (strcmp(*value, other) == 0)
        return true;
    if (!shared)
        return error_set(err, CAUSE_USAGE, "the argument %s is both \"%s\" and \"%s\"; keep one", key, *value, other);
    if (shared->kind == IS_LIST)
        return list_has_part(*value, other, *shared->separator) ||
               replace_text(value, text_format("%s%s%s", *value, shared->separator, other), err);
    bool is_less = strtod(other, NULL) < strtod(*value, NULL);
    return is_less != (shared->kind == IS_INTERVAL) || replace_text(value, text_copy(other), err);
}

static char **value_of(const struct pairs *pairs, const char *key)
{
    for (size_t i = 0; i < pairs->keys.count; i++)
        if (strcmp(pairs->keys.items[i], key) == 0)
            return &pairs->values.items[i];
    return NULL;
}

static bool pairs_add(struct pairs *pairs, const char *key, const char *value, struct error *err)
{
    /* .NET reads an interval in the application's culture, where 0.5 may be five or no number at all. */
    const struct shared_key *shared = shared_key_named(key);
    char interval[32], *end;
    double seconds = strtod(value, &end);
    if (shared && shared->kind == IS_INTERVAL && !*end && seconds > 0 && seconds < INT32_MAX) {
        bool is_whole = seconds == floor(seconds);
        snprintf(interval, sizeof interval, is_whole ? "%.0f" : "%.0fe-3", is_whole ? seconds : seconds * 1000);
        value = interval;
    }
    char **known = value_of(pairs, key);
    if (known)
        return merge_value(key, known, value, err);
    return (string_list_add(&pairs->keys, key) && string_list_add(&pairs->values, value)) || error_no_memory(err);
}

static void pairs_free(struct pairs *pairs)
{
    string_list_free(&pairs->keys);
    string_list_free(&pairs->values);
}

/* Appends what the escape after a backslash stands for in .NET's Regex.Unescape, and returns its size; 0 for none. */
static size_t take_escape(const char *at, struct buffer *out)
{
    static const char letters[] = "abtrvfne", controls[] = "\a\b\t\r\v\f\n\033";
    const char *letter = *at ? strchr(letters, *at) : NULL;
    if (letter || *at == ' ' || ispunct((unsigned char)*at)) {
        buffer_append(out, letter ? &controls[letter - letters] : at, 1);
        return 1;
    }
    size_t digits = *at == 'u' ? 4 : *at == 'x' ? 2 : 0;
    if (!digits || strspn(at + 1, "0123456789abcdefABCDEF") < digits)
        return 0;
    char hex[5] = "";
    memcpy(hex, at + 1, digits);
    unsigned long unit = strtoul(hex, NULL, 16);
    if (unit)
        utf8_append_from_utf16(out, (uint8_t[]){(uint8_t)unit, (uint8_t)(unit >> 8)}, 1);
    return unit ? 1 + digits : 0;
}

/* In Metrics, a backslash stands between a Meter and its instrument, whose name may well begin with n or r. */
static char *unescape(const char *typed)
{
    struct buffer text = {0};
    bool is_quoted = false;
    for (const char *at = typed, *pair = typed; *at; at++) {
        bool is_escape = *at == '\\' && (!text_starts_with(pair, "Metrics=") || ispunct((unsigned char)at[1]));
        size_t size = is_escape ? take_escape(at + 1, &text) : 0;
        if (!size)
            buffer_append(&text, at, 1);
        at += size;
        is_quoted ^= *at == '"';
        pair = *at == ';' && !is_quoted ? at + strspn(at, "; ") : pair;
    }
    return buffer_take(&text);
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

static char *pairs_text(const struct pairs *pairs, const char *left_out)
{
    struct buffer text = {0};
    for (size_t i = 0; i < pairs->keys.count; i++) {
        const char *value = pairs->values.items[i], *quote = strpbrk(value, ";=") ? "\"" : "";
        if (!left_out || strcmp(pairs->keys.items[i], left_out) != 0)
            buffer_printf(&text, "%s%s=%s%s%s", text.size ? ";" : "", pairs->keys.items[i], quote, value, quote);
    }
    return buffer_take(&text);
}

bool provider_arguments_merge(char **arguments, const char *more, struct error *err)
{
    struct pairs pairs = {0};
    bool ok = pairs_parse(&pairs, *arguments ? *arguments : "", err) && pairs_parse(&pairs, more, err);
    ok = ok && (!pairs.keys.count || replace_text(arguments, pairs_text(&pairs, NULL), err));
    pairs_free(&pairs);
    return ok;
}

bool provider_arguments_merge_typed(char **arguments, const char *typed, struct error *err)
{
    char *more = unescape(typed);
    bool ok = more ? provider_arguments_merge(arguments, more, err) : error_no_memory(err);
    free(more);
    return ok;
}

bool provider_arguments_set(char **arguments, const char *key, const char *value)
{
    struct pairs pairs = {0};
    bool ok = pairs_parse(&pairs, *arguments ? *arguments : "", NULL);
    char **known = ok ? value_of(&pairs, key) : NULL;
    if (ok && value)
        ok = known ? replace_text(known, text_copy(value), NULL) : pairs_add(&pairs, key, value, NULL);
    ok = ok && replace_text(arguments, pairs_text(&pairs, value ? NULL : key), NULL);
    pairs_free(&pairs);
    return ok;
}

char *provider_arguments_get(const char *arguments, const char *key, const char *fallback)
{
    struct pairs pairs = {0};
    bool ok = pairs_parse(&pairs, arguments, NULL);
    char **known = ok ? value_of(&pairs, key) : NULL;
    char *value = ok ? text_copy(known ? *known : fallback) : NULL;
    pairs_free(&pairs);
    return value;
}
