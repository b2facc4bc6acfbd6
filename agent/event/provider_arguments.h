/* provider_arguments.h: a provider's "key=value;key=value", where a value that holds ; or = is in double quotes. */
#pragma once
#include "base/error.h"

/* The provider of .NET's Meters, and the one id under which several tools can use it at once. */
#define METERS_PROVIDER "System.Diagnostics.Metrics"
#define LOGGING_PROVIDER "Microsoft-Extensions-Logging"
#define SHARED_METERS_SESSION "SHARED"

/* Replaces *arguments, which may be NULL, by one text that asks for both it and `more`. Lists are joined, and the
 * shorter interval and the higher limit win; any other key with two values is CAUSE_USAGE. */
bool provider_arguments_merge(char **arguments, const char *more, struct error *err);
/* The same for what a user typed, which may hold dotnet-trace's backslash escapes. */
bool provider_arguments_merge_typed(char **arguments, const char *typed, struct error *err);

/* These two take merged arguments, and fail only when out of memory. A NULL value removes the key. */
bool provider_arguments_set(char **arguments, const char *key, const char *value);
char *provider_arguments_get(const char *arguments, const char *key, const char *fallback); /* A new string. */
