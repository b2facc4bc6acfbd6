/* page.h: the report: one HTML page that holds its styles, its script and its data, and is always under 10 MB. */
#pragma once
#include "analysis/findings.h"
#include "snapshot/input.h"

/* The summary's, the findings', the page's own, and one for the threads' stacks. */
#define PAGE_PASSES (FINDINGS_PASSES + 3)

/* Walks the input twice, and appends the page. */
bool page_write(struct input *input, struct buffer *out, struct error *err);
