/* line.h: one event as one line of JSON, the form that dump, user.jsonl, emit and replay share. */
#pragma once
#include "event/builder.h"
#include "format/jsonl/encode.h"

#define JSONL_MAX_LINE ((size_t)1 << 20)
#define JSONL_MAX_FRAMES 4096

/* Appends the name of the code at an address. False when unknown. */
struct frame_namer {
    bool (*name)(void *context, uint64_t address, struct buffer *out);
    void *context;
};

/* Appends the event's object, with no line end. Once the buffers have grown it allocates nothing. */
void jsonl_append_event(struct buffer *out, const struct event *event, struct buffer *scratch);
/* The same, with names in place of the stack's addresses where `namer` knows them. */
void jsonl_append_named_event(struct buffer *out, const struct event *event, const struct frame_namer *namer,
                              struct buffer *scratch);

struct jsonl_parser;
struct jsonl_parser *jsonl_parser_create(void);      /* NULL when out of memory. */
void jsonl_parser_free(struct jsonl_parser *parser); /* Accepts NULL. */
/* Parses one UTF-8 line. The event lasts until the next call. With no "time" in the line, *has_time is false.
 * NULL and CAUSE_USAGE for a bad line; the caller adds which line it was. */
struct event *jsonl_parse_line(struct jsonl_parser *parser, const char *line, size_t size, bool *has_time,
                               struct error *err);
/* Reads a line only as far as its time. False when it finds none; jsonl_parse_line tells why. */
bool jsonl_peek_time(struct jsonl_parser *parser, const char *line, size_t size, int64_t *time);
/* Appends the name that the last line gave for one of its event's frames. False when it gave an address. */
bool jsonl_name_frame(const struct jsonl_parser *parser, uint64_t address, struct buffer *out);
