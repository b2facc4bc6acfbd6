/* recipe.h: what a ready-made script says about itself. Its first line is a comment that sums it up, and each
 * parameter has a line of the form: local NAME = param("NAME", DEFAULT) -- HELP */
#pragma once
#include "base/error.h"
#include "triggers/recipes.h"
#include <jansson.h>

/* {"name", "summary", "params": [{"name", "default", "help"}...]}; NULL when out of memory. */
json_t *recipe_describe(const struct embedded_file *file);
/* The name may end in ".lua". An unknown one is CAUSE_USAGE, with a suggestion. */
const struct embedded_file *recipe_find(const char *name, struct error *err);
