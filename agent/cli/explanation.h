/* explanation.h: prints what script_explain says of a rule, for `why` and `replay --why`. */
#pragma once
#include <jansson.h>

void explanation_print(const json_t *rule);
