/* documents.h: the pieces that summaries and the page's data are made of. Each gives NULL when out of memory. */
#pragma once
#include "base/json.h"
#include "snapshot/input.h"

json_t *json_from_time(int64_t time);
json_t *json_from_id(uint32_t id); /* null for EVENT_NO_ID. */
/* Any bytes as a string of less than `capacity` bytes, with an ellipsis where it is cut. */
json_t *json_from_long_text(const char *text, size_t capacity);
/* The name of a frame of the event that the input gave last, or its address. */
json_t *json_from_frame(struct input *input, uint64_t address, struct buffer *scratch);
/* Equal for stacks that read the same. It goes by names, since code moves and event lines have no addresses. */
uint64_t stack_key(struct input *input, const struct event *event, struct buffer *scratch);
