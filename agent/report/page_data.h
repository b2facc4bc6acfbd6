/* page_data.h: all that the page shows, as one document of bounded size. page/types.d.ts describes it. */
#pragma once
#include "snapshot/input.h"

/* Walks the input twice. NULL on failure. */
json_t *page_data_make(struct input *input, struct error *err);
