/* line_cache.h: names that the agent has learnt, as lines on disk, where they outlast a wrap of the ring, their process
 * and the agent. Each cache is bounded, and its older half gives way. Every call blocks. */
#pragma once
#include "base/buffer.h"
#include "base/string_list.h"

#define LINE_CACHE_MOST_AT_ONCE (4u << 20)

struct line_cache {
    const char *stem;                 /* Of its two files in the rings' folder. */
    const char *saved_name, *heading; /* Of its file in a snapshot. */
};

/* For the lines of etl_type_names_learn, and of etl_process_names_write. */
extern const struct line_cache type_cache, process_cache;

/* Adds whole lines, LINE_CACHE_MOST_AT_ONCE bytes at most. */
bool line_cache_append(const struct line_cache *cache, const char *folder, const void *lines, size_t size,
                       struct error *err);
/* Writes the cache, and `more` lines, into a snapshot, and adds that file to `paths`; nothing when there are no lines.
 * It may run beside an append. */
bool line_cache_save(const struct line_cache *cache, const char *folder, const struct buffer *more,
                     const char *snapshot, struct string_list *paths, struct error *err);
