/* words.h: stretches of UTF-8 text that are changed where they lie, and the words in them. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct span {
    char *at, *end;
};

static inline size_t span_size(struct span span)
{
    return (size_t)(span.end - span.at);
}

static inline bool bytes_are_all(const uint8_t *bytes, size_t size, uint8_t value)
{
    return size == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}
static inline bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}
static inline bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}
static inline bool is_letter(char c)
{
    return is_lower(c) || is_upper(c);
}
/* All that is not ASCII counts as a letter. */
static inline bool is_in_word(char c)
{
    return is_letter(c) || is_digit(c) || (uint8_t)c >= 0x80;
}
static inline bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r') || c == '\0';
}
static inline bool is_one_of(char c, const char *set)
{
    for (; *set; set++)
        if (*set == c)
            return true;
    return false;
}
static inline char lowered(char c)
{
    return is_upper(c) ? (char)(c + 'a' - 'A') : c;
}

/* Each gives the first place from `at` on that it does not step over, at most `end`. */
static inline char *skip_word(char *at, const char *end)
{
    while (at < end && is_in_word(*at))
        at++;
    return at;
}
char *skip_word_with(char *at, const char *end, const char *also);
char *skip_any(char *at, const char *end, const char *set);
char *skip_until(char *at, const char *end, const char *set); /* Also stops at a line's end. */

/* These ignore the case of ASCII letters in the span. `lower` and `list` are in lower case, and a list is words with a
 * space after each. */
bool span_starts_with(struct span span, const char *lower);
bool span_ends_with(struct span span, const char *lower);
bool span_is_in(struct span span, const char *list);
uint64_t span_folded_hash(struct span span);

/* Where the first part of a name such as `apiKey` or `HTTPServer` ends. */
char *skip_name_part(char *at, const char *end);
