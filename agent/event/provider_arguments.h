/* provider_arguments.h: a provider's "key=value;key=value", where a value that holds ; or = is in double quotes. */
#pragma once
#include "base/error.h"

/* Replaces *arguments, which may be NULL, by one text that asks for both it and `more`. Lists are joined and the
 * shorter interval wins; any other key with two values is CAUSE_USAGE. */
bool provider_arguments_merge(char **arguments, const char *more, struct error *err);
