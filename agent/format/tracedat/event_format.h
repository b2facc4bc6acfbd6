/* event_format.h: the text in which the kernel describes an event (events/SYSTEM/NAME/format) or its pages. */
#pragma once
#include "event/event.h"
#include "format/tracedat/page.h"

#define KERNEL_PROVIDER "kernel"

/* In the kernel session the result is kernel/SYSTEM:NAME; in the user session, SYSTEM/NAME. The common_* fields
 * are left out, and in the user session so is a probe's address.
 * NULL, with CAUSE_DAMAGED, for text that describes no event. */
struct schema *event_format_parse(const char *system, const char *text, enum session_kind session, struct error *err);

/* Reads events/header_page. */
bool page_layout_parse(const char *text, struct page_layout *out, struct error *err);

/* Records that hold the call stack of the event before them. */
enum stack_kind { STACK_NONE, STACK_KERNEL, STACK_USER };

struct stack_format {
    enum stack_kind kind;
    uint32_t frames_offset;
};

struct stack_format stack_format_of(const struct schema *schema);
/* Copies a stack record's addresses, innermost first, and returns how many. */
size_t stack_read_frames(struct stack_format format, uint32_t long_size, const struct page_walk *walk, uint64_t *frames,
                         size_t capacity);
