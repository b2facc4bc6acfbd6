/* event_text.h: events as people read them. All that is appended is safe for a terminal. */
#pragma once
#include "event/value.h"

/* ` name=value` for each field, with text quoted where it must be; or ` raw=HEX`. */
void event_text_append_fields(struct buffer *out, const struct event *event, struct buffer *scratch);
/* "orders[812/830]", or as much of it as is known. */
void event_text_append_origin(struct buffer *out, const struct event *event);
/* "PROVIDER/EVENT" */
void event_text_append_name(struct buffer *out, const struct schema *schema);
/* As utf8_append_printable, and quicker for the plain ASCII that nearly all text is. */
void event_text_append(struct buffer *out, const char *text);
/* The line that `dump` prints, without the stack and the line end. */
void event_text_append_line(struct buffer *out, const struct event *event, struct buffer *scratch);
