/* description.h: a script restated in words. */
#pragma once
#include "script/declaration.h"

/* For `check`, a new {"script", "params": [...], "rules": [{"name", "english", "active", ...}], "advice", "notes"}. */
json_t *description_of_script(const struct declaration *declaration);
json_t *description_of_rule(const struct declaration *declaration, size_t position); /* A declared one. */
/* A new array of what the script noted while it loaded. */
json_t *description_of_notes(const struct declaration *declaration);
void description_log_doubts(const struct declaration *declaration); /* The advice that may explain a silent rule. */
