#include "format/jsonl/scan.h"
#include "base/array.h"
#include "base/unicode.h"
#include "format/jsonl/encode.h"
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define SHOWN_CHARACTERS 16
#define EXACT_DIGITS 18 /* Any integer this long fits 63 bits. */

static bool take(struct scanner *scan, const char *word)
{
    size_t size = strlen(word);
    if ((size_t)(scan->end - scan->at) < size || memcmp(scan->at, word, size) != 0)
        return false;
    scan->at += size;
    return true;
}

struct scanner scanner_over(const char *line, size_t size, struct error *err)
{
    struct scanner scan = {line, line, line + size, err};
    take(&scan, BYTE_ORDER_MARK);
    return scan;
}

char scan_peek(struct scanner *scan)
{
    while (scan->at < scan->end && (*scan->at == ' ' || (*scan->at >= '\t' && *scan->at <= '\r')))
        scan->at++;
    return scan->at < scan->end ? *scan->at : '\0';
}

bool scan_refuse(struct scanner *scan, const char *expected)
{
    size_t column = (size_t)(scan->at - scan->line) + 1;
    if (scan->at == scan->end)
        return error_set(scan->err, CAUSE_USAGE,
                         "column %zu: expected %s, but the line ends; each event is one JSON object on one line",
                         column, expected);
    size_t shown = utf8_valid_prefix(scan->at, LESSER((size_t)(scan->end - scan->at), SHOWN_CHARACTERS));
    if (shown == 0 || *scan->at == '\0')
        return error_set(scan->err, CAUSE_USAGE, "column %zu: expected %s, not binary data", column, expected);
    return error_set(scan->err, CAUSE_USAGE, "column %zu: expected %s at: %.*s", column, expected, (int)shown,
                     scan->at);
}

static bool scan_code_unit(struct scanner *scan, uint32_t *unit)
{
    char digits[5] = {0};
    for (size_t i = 0; i < 4; i++) {
        if (scan->at == scan->end || !isxdigit((unsigned char)*scan->at))
            return scan_refuse(scan, "four hex digits after \\u");
        digits[i] = *scan->at++;
    }
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    return true;
}

/* A whole run of \u escapes, so that surrogate pairs stay together. */
static bool scan_code_units(struct scanner *scan, struct buffer *out)
{
    uint32_t high = 0, unit = 0;
    while (take(scan, "\\u")) {
        if (!scan_code_unit(scan, &unit))
            return false;
        bool is_low = (unit & 0xFC00) == 0xDC00, is_high = (unit & 0xFC00) == 0xD800;
        if (high)
            utf8_append_character(out,
                                  is_low ? 0x10000 + ((high & 0x3FF) << 10) + (unit & 0x3FF) : UNICODE_REPLACEMENT);
        if (!is_high && !(high && is_low))
            utf8_append_character(out, is_low ? UNICODE_REPLACEMENT : unit);
        high = is_high ? unit : 0;
    }
    if (high)
        utf8_append_character(out, UNICODE_REPLACEMENT);
    return true;
}

static bool scan_escape(struct scanner *scan, struct buffer *out)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    char letter = scan->end - scan->at > 1 ? scan->at[1] : '\0';
    if (letter == 'u')
        return scan_code_units(scan, out);
    const char *found = letter ? strchr(letters, letter) : NULL;
    if (!found)
        return scan_refuse(scan, "a JSON escape (a backslash is written \\\\)");
    buffer_append_u8(out, (uint8_t)meanings[found - letters]);
    scan->at += 2;
    return true;
}

bool scan_string(struct scanner *scan, struct buffer *out)
{
    if (scan_peek(scan) != '"')
        return scan_refuse(scan, "text in straight double quotes");
    for (scan->at++;;) {
        const char *start = scan->at, *at = start;
        while (at < scan->end && *at != '"' && *at != '\\')
            at++;
        buffer_append(out, start, (size_t)(at - start));
        scan->at = at;
        if (at == scan->end)
            return scan_refuse(scan, "a closing quote");
        if (*at == '"')
            break;
        if (!scan_escape(scan, out))
            return false;
    }
    scan->at++;
    buffer_text(out);
    return !out->failed || error_no_memory(scan->err);
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static bool scan_short_integer(struct scanner *scan, struct value *out)
{
    const char *digits = scan->at + (*scan->at == '-'), *at = digits;
    int64_t number = 0;
    for (; at < scan->end && is_digit(*at) && at - digits < EXACT_DIGITS; at++)
        number = number * 10 + (*at - '0');
    if (at == digits || (at < scan->end && (is_digit(*at) || *at == '.' || *at == 'e' || *at == 'E')))
        return false;
    out->kind = VALUE_INT;
    out->integer = digits == scan->at ? number : -number;
    scan->at = at;
    return true;
}

static void set_text(struct value *out, struct buffer *storage)
{
    out->kind = VALUE_TEXT;
    out->text.data = buffer_text(storage);
    out->text.size = storage->size;
}

static bool convert_long_integer(struct buffer *storage, struct value *out)
{
    const char *text = buffer_text(storage);
    char *end;
    errno = 0;
    out->kind = VALUE_INT;
    out->integer = strtoll(text, &end, 10);
    if (*end || errno == 0 || *text == '-')
        return !*end && errno == 0;
    errno = 0;
    uint64_t bits = strtoull(text, NULL, 10);
    if (errno != 0)
        return false;
    buffer_clear(storage);
    jsonl_append_address(storage, bits);
    set_text(out, storage);
    return true;
}

static bool scan_number(struct scanner *scan, struct buffer *storage, struct value *out)
{
    if (scan_short_integer(scan, out))
        return true;
    size_t size = 0;
    while (scan->at + size < scan->end && scan->at[size] && strchr("0123456789+-.eE", scan->at[size]))
        size++;
    buffer_append(storage, scan->at, size);
    if (!convert_long_integer(storage, out)) {
        char *end;
        out->kind = VALUE_FLOAT;
        out->real = strtod(buffer_text(storage), &end);
        if (*end || !isfinite(out->real))
            return scan_refuse(scan, "a number");
    }
    scan->at += size;
    return !storage->failed || error_no_memory(scan->err);
}

/* Not JSON, but Python writes them. */
static bool scan_unbounded(struct scanner *scan, struct value *out)
{
    if (take(scan, "NaN"))
        out->real = NAN;
    else if (take(scan, "Infinity"))
        out->real = INFINITY;
    else if (take(scan, "-Infinity"))
        out->real = -INFINITY;
    else
        return false;
    out->kind = VALUE_FLOAT;
    return true;
}

bool scan_scalar(struct scanner *scan, struct buffer *storage, struct value *out)
{
    char first = scan_peek(scan);
    *out = (struct value){.kind = VALUE_NULL};
    buffer_clear(storage);
    if ((first == 'N' || first == 'I' || first == '-') && scan_unbounded(scan, out))
        return true;
    if (first == '-' || is_digit(first))
        return scan_number(scan, storage, out);
    if (first == '"') {
        bool is_whole = scan_string(scan, storage);
        set_text(out, storage);
        return is_whole;
    }
    if (take(scan, "true") || take(scan, "false")) {
        out->kind = VALUE_BOOL;
        out->boolean = first == 't';
        return true;
    }
    return take(scan, "null") || scan_refuse(scan, "a number, true, false, null or text in double quotes");
}

static bool scan_key(struct scanner *scan, struct buffer *key)
{
    buffer_clear(key);
    if (!scan_string(scan, key))
        return false;
    if (scan_peek(scan) != ':')
        return scan_refuse(scan, "':'");
    scan->at++;
    return true;
}

bool scan_items(struct scanner *scan, struct buffer *keys, scan_visitor *visit, void *context)
{
    bool is_object = scan_peek(scan) == '{';
    char closer = is_object ? '}' : ']';
    scan->at++;
    while (scan_peek(scan) != closer) {
        if (is_object && !scan_key(scan, keys))
            return false;
        if (!visit(scan, is_object ? (const char *)keys->data : NULL, context))
            return false;
        if (scan_peek(scan) == ',')
            scan->at++;
        else if (scan_peek(scan) != closer)
            return scan_refuse(scan, is_object ? "',' or '}'" : "',' or ']'");
    }
    scan->at++;
    return true;
}

static const char *find_closing_quote(const char *at, const char *end)
{
    while (at < end && *at != '"')
        at += *at == '\\' && end - at > 1 ? 2 : 1;
    return at;
}

bool scan_skip(struct scanner *scan)
{
    size_t depth = 0;
    for (const char *at = scan->at; at < scan->end; at++) {
        if (*at == '"') {
            if ((at = find_closing_quote(at + 1, scan->end)) == scan->end)
                break;
        } else if (*at == '{' || *at == '[') {
            depth++;
        } else if (depth == 0 && (*at == ',' || *at == '}' || *at == ']')) {
            scan->at = at;
            return true;
        } else if (*at == '}' || *at == ']') {
            depth--;
        }
    }
    scan->at = scan->end;
    return scan_refuse(scan, "a closing quote or bracket");
}
