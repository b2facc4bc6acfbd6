/* json.h: conveniences over Jansson. */
#pragma once
#include "base/buffer.h"
#include "base/string_list.h"
#include <jansson.h>

/* A member of an object, with "" or 0 for one that is missing. */
const char *json_text_of(const json_t *object, const char *key);
long long json_count_of(const json_t *object, const char *key);

/* These take any bytes, where Jansson refuses invalid UTF-8. NULL when out of memory. */
json_t *json_repaired_string(const char *text);
json_t *json_from_list(const struct string_list *list);
/* Adds the strings of an array, which may be NULL. False when out of memory. */
bool json_add_to_list(const json_t *array, struct string_list *list);

/* A parsed document can take 80 times the size of its text. This is an upper bound, for the object or array at *at,
 * which moves past it. */
uint64_t json_memory_for(const char **at, const char *end);
/* Parses an object or array. NULL and CAUSE_DAMAGED for bad text, and at once for text that would pass `memory`. */
json_t *json_parse(const char *text, size_t size, uint64_t memory, struct error *err);

/* Appends a document with no white space. A NULL one, as after a failed json_pack, fails the buffer. */
void json_append_compact(struct buffer *out, const json_t *document);
