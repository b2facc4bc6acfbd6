/* outgoing_text.h: event text that is about to leave the host. */
#pragma once
#include <jansson.h>

/* A new string of at most `limit` bytes, without secrets or control characters. NULL when out of memory. */
json_t *outgoing_text(const char *text, size_t limit);
