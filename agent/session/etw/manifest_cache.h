/* manifest_cache.h: the manifests that the tap has seen, on disk, for processes that are dead when they are asked.
 * It is bounded, and the oldest give way. Every call blocks. */
#pragma once
#include "base/string_list.h"
#include <stddef.h>

/* `file_name` is the decoder's: the provider's GUID, a hash of the content and ETL_MANIFEST_SUFFIX. */
bool manifest_cache_store(const char *folder, const char *file_name, const void *xml, size_t size, struct error *err);
/* Adds the path of each. */
bool manifest_cache_list(const char *folder, struct string_list *paths, struct error *err);
