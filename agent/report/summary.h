/* summary.h: what `show` prints and the report begins with. docs/output.md lists its members. */
#pragma once
#include "analysis/walker.h"

/* The walker must not have walked yet. NULL on failure. */
json_t *summary_make(struct walker *walker, struct error *err);
