/* decode_check.h: decodes every field of every event, and counts what cannot be. */
#pragma once
#include "snapshot/input.h"

/* {"ok", "events", "sessions": {NAME: {"events", "lost"}}, "files", "frames", "unnamed_frames", "unnamed_types",
 *  "undecoded": [{"provider", "events"}], "problems": [...]}. NULL on failure. */
json_t *decode_check(struct input *input, struct error *err);
