/* head_parts.h: what versions 6 and 7 of trace.dat hold alike, and differ only in where they put. */
#pragma once
#include "format/tracedat/head.h"
#include "format/tracedat/head_input.h"

#define HEAD_LATENCY_TEXT "the trace holds a latency tracer's text, not events; read it with trace-cmd report"

struct head_parser {
    struct head_input in;
    struct byte_source *file;
    uint64_t section_offset; /* Of the section that `in` reads, while that is not the file itself. */
    struct reader *reader;
    struct tracedat_head *head;
    struct buffer text; /* What was read last. */
    struct buffer comms;
    uint64_t claimed_bytes;
    size_t instance_count;
};

/* Where in the file the parser is. */
uint64_t head_file_offset(const struct head_parser *parser);

/* Each of these reads one part from `in`. With `skip`, formats are only stepped over. */
bool head_read_page_layout(struct head_parser *parser);
bool head_read_ftrace_formats(struct head_parser *parser, bool skip);
bool head_read_event_formats(struct head_parser *parser, bool skip);

/* Takes the option in `text`, if it is one that matters and means the same in both versions. */
bool head_take_option(struct head_parser *parser, uint64_t id);
/* Fails past the limit. */
bool head_count_instance(struct head_parser *parser);
bool head_add_run(struct head_parser *parser, struct page_run run);

/* Each goes on from the page size at the file's start. */
bool head_read_version_6(struct head_parser *parser);
bool head_read_version_7(struct head_parser *parser);
