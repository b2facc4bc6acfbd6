/* line.h: one event as one line of JSON, the form that dump, user.jsonl, emit and replay share. */
#pragma once
#include "event/builder.h"

#define JSONL_MAX_LINE ((size_t)1 << 20)

/* Appends the event's object, with no line end. Once the buffers have grown it allocates nothing. */
void jsonl_append_event(struct buffer *out, const struct event *event, struct buffer *scratch);
/* Appends valid UTF-8 as a quoted JSON string. */
void jsonl_append_string(struct buffer *out, const char *text, size_t size);

struct jsonl_parser;
struct jsonl_parser *jsonl_parser_create(void);      /* NULL when out of memory. */
void jsonl_parser_free(struct jsonl_parser *parser); /* Accepts NULL. */
/* Parses one UTF-8 line. The event lasts until the next call. With no "time" in the line, *has_time is false.
 * NULL and CAUSE_USAGE for a bad line; the caller adds which line it was. */
struct event *jsonl_parse_line(struct jsonl_parser *parser, const char *line, size_t size, bool *has_time,
                               struct error *err);
