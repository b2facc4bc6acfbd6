/* provider_floods.h: the providers that write enough, when much of them is turned on, to hurt the application. */
#pragma once
#include "base/string_list.h"

/* Adds a sentence, with its remedy, for each in a spec as for needs_add_provider. A bad spec has none.
 * False when out of memory. */
bool provider_floods_list(const char *spec, struct string_list *sentences);
