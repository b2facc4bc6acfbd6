/* text.h: comparing, matching and copying UTF-8 text. */
#pragma once
#include "base/error.h"
#include <stddef.h>

char *text_copy(const char *text);                            /* NULL when out of memory or given NULL. */
char *text_copy_part(const char *text, size_t size);          /* Adds the NUL. */
char *text_format(const char *format, ...) PRINTF_LIKE(1, 2); /* Allocates; NULL when out of memory. */
/* Copies as many whole characters as fit, and always ends with a NUL. */
void text_put(char *destination, size_t capacity, const char *text);

bool text_same(const char *a, const char *b); /* Ignores case. */
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Whole-text match that ignores case; `*` is any run of characters and `?` is one. */
bool glob_match(const char *pattern, const char *text);
bool glob_match_part(const char *pattern, const char *text, size_t size);
bool glob_match_parts(const char *pattern, size_t pattern_size, const char *text, size_t size);

/* Finds the name that `wanted` is most likely a slip for: offer each candidate, then read `best` (NULL if none). */
struct suggestion {
    const char *wanted, *best;
    size_t distance;
};
void suggestion_offer(struct suggestion *suggestion, const char *candidate);
