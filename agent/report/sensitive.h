/* sensitive.h: the kinds of private data in a pack, judged by the names of fields and the look of their values. */
#pragma once
#include "report/pack.h"

/* {"files": [{"name", "bytes"}], "sensitive": [{"kind", "count", "where", "example"}]}. NULL on failure. */
json_t *sensitive_survey(struct input *input, const struct pack *pack, struct error *err);
