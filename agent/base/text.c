#include "base/text.h"
#include "base/array.h"
#include "base/unicode.h"
#include <stdlib.h>
#include <utf8proc.h>

char *text_copy(const char *text)
{
    return text ? text_copy_part(text, strlen(text)) : NULL;
}

char *text_copy_part(const char *text, size_t size)
{
    char *copy = malloc(size + 1);
    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, text, size);
    copy[size] = 0;
    return copy;
}

char *text_format(const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return buffer_take(&text);
}

void text_put(char *destination, size_t capacity, const char *text)
{
    size_t size = strlen(text);
    if (size >= capacity)
        for (size = capacity - 1; size && ((uint8_t)text[size] & 0xC0) == 0x80;)
            size--;
    memmove(destination, text, size);
    destination[size] = 0;
}

static inline uint32_t next_folded(const char **at, const char *end)
{
    uint32_t byte = (uint8_t)(*at)[0];
    /* By way of the capital, which joins the two small sigmas. */
    if (byte >= 0x80)
        return (uint32_t)utf8proc_tolower(utf8proc_toupper((int32_t)utf8_next(at, end)));
    (*at)++;
    return byte - 'A' < 26 ? byte + 0x20 : byte;
}

bool text_same(const char *a, const char *b)
{
    const char *a_end = a + strlen(a), *b_end = b + strlen(b);
    while (a < a_end && b < b_end)
        if (next_folded(&a, a_end) != next_folded(&b, b_end))
            return false;
    return a == a_end && b == b_end;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

bool glob_match(const char *pattern, const char *text)
{
    return glob_match_part(pattern, text, strlen(text));
}

bool glob_match_part(const char *pattern, const char *text, size_t size)
{
    return glob_match_parts(pattern, strlen(pattern), text, size);
}

/* Only the latest star is ever retried, so no pattern takes more than its length times the text's. */
bool glob_match_parts(const char *pattern, size_t pattern_size, const char *text, size_t size)
{
    const char *pattern_end = pattern + pattern_size, *end = text + size;
    const char *after_star = NULL, *retry = NULL;
    while (text < end) {
        if (pattern < pattern_end && *pattern == '*') {
            after_star = ++pattern;
            retry = text;
            if (pattern == pattern_end)
                return true;
            continue;
        }
        if (pattern < pattern_end) {
            uint32_t wanted = next_folded(&pattern, pattern_end);
            if (next_folded(&text, end) == wanted || wanted == '?')
                continue;
        }
        if (!after_star)
            return false;
        next_folded(&retry, end);
        pattern = after_star;
        text = retry;
    }
    while (pattern < pattern_end && *pattern == '*')
        pattern++;
    return pattern == pattern_end;
}

#define LONGEST_SUGGESTION 128

static size_t fold_all(const char *text, uint32_t *out)
{
    size_t count = 0;
    for (const char *end = text + strlen(text); text < end && count < LONGEST_SUGGESTION;)
        out[count++] = next_folded(&text, end);
    return count;
}

/* Insertions, deletions, changes and swaps of neighbours count one each. */
static size_t edit_distance(const uint32_t *a, size_t a_size, const uint32_t *b, size_t b_size)
{
    size_t rows[3][LONGEST_SUGGESTION + 1] = {0};
    for (size_t i = 0; i <= a_size; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_size; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }
            row[j] = LESSER(LESSER(above[j], row[j - 1]) + 1, above[j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = LESSER(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    uint32_t wanted[LONGEST_SUGGESTION], offered[LONGEST_SUGGESTION];
    size_t wanted_size = fold_all(suggestion->wanted, wanted), offered_size = fold_all(candidate, offered);
    size_t distance = edit_distance(wanted, wanted_size, offered, offered_size);
    size_t shorter = LESSER(wanted_size, offered_size), longer = GREATER(wanted_size, offered_size);
    bool one_holds_the_other = shorter >= 3 && distance == longer - shorter && shorter * 2 >= longer;
    if (distance > GREATER(longer / 3, 1) && !one_holds_the_other)
        return;
    if (!suggestion->best || distance < suggestion->distance) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}
