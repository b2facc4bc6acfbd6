/* page.h: the report: one HTML page that holds its styles, its script and its data, and is always under 10 MB. */
#pragma once
#include "snapshot/input.h"

/* Walks the input twice, and appends the page. */
bool page_write(struct input *input, struct buffer *out, struct error *err);
