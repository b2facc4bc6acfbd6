#include "redact/words.h"

char *skip_word_with(char *at, const char *end, const char *also)
{
    while (at < end && (is_in_word(*at) || is_one_of(*at, also)))
        at++;
    return at;
}

char *skip_any(char *at, const char *end, const char *set)
{
    while (at < end && is_one_of(*at, set))
        at++;
    return at;
}

char *skip_until(char *at, const char *end, const char *set)
{
    while (at < end && *at && *at != '\n' && *at != '\r' && !is_one_of(*at, set))
        at++;
    return at;
}

bool span_starts_with(struct span span, const char *lower)
{
    for (; *lower; span.at++, lower++)
        if (span.at >= span.end || lowered(*span.at) != *lower)
            return false;
    return true;
}

bool span_ends_with(struct span span, const char *lower)
{
    size_t size = strlen(lower);
    return size <= span_size(span) && span_starts_with((struct span){span.end - size, span.end}, lower);
}

bool span_is_in(struct span span, const char *list)
{
    for (const char *end; (end = strchr(list, ' ')); list = end + 1) {
        size_t size = (size_t)(end - list), same = 0;
        while (size == span_size(span) && same < size && lowered(span.at[same]) == list[same])
            same++;
        if (same == size)
            return true;
    }
    return false;
}

uint64_t span_folded_hash(struct span span)
{
    uint64_t hash = UINT64_C(0xCBF29CE484222325); /* FNV-1a */
    for (; span.at < span.end; span.at++)
        hash = (hash ^ (uint8_t)lowered(*span.at)) * UINT64_C(0x100000001B3);
    return hash;
}

char *skip_name_part(char *at, const char *end)
{
    char *start = at;
    while (at < end && is_upper(*at))
        at++;
    if (at - start > 1)
        return at < end && is_lower(*at) ? at - 1 : at;
    while (at < end && is_lower(*at))
        at++;
    return at > start || at == end ? at : at + 1;
}
