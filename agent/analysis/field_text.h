/* field_text.h: an event's fields as short texts of fixed capacity. */
#pragma once
#include "event/value.h"

/* Two buffers that the caller keeps, so that nothing is allocated for each event. */
struct text_scratch {
    struct buffer text, value;
};

/* One field as people read it; "" when it is missing or null. It lasts until the scratch is next used. */
const char *field_text(const struct event *event, const char *name, struct text_scratch *scratch);
/* "name=value name=value", likewise. */
const char *fields_text(const struct event *event, struct text_scratch *scratch);
/* Adds to the text in `destination`, with an ellipsis where it is cut. */
void text_extend(char *destination, size_t capacity, const char *more);
void text_scratch_free(struct text_scratch *scratch);
