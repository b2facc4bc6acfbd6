/* type_cache.h: the names of .NET's types that the tap has seen, on disk, where they outlast a wrap of the ring and
 * their process. It is bounded, and the older half gives way. Every call blocks. */
#pragma once
#include "base/string_list.h"
#include <stddef.h>

#define TYPE_CACHE_MOST_AT_ONCE (4u << 20)

/* Adds lines that etl_type_names_learn gave, TYPE_CACHE_MOST_AT_ONCE bytes at most. */
bool type_cache_append(const char *folder, const void *lines, size_t size, struct error *err);
/* Unless the cache is empty, writes it into a snapshot and adds that file to `paths`. It may run beside an append. */
bool type_cache_save(const char *folder, const char *snapshot, struct string_list *paths, struct error *err);
