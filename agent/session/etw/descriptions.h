/* descriptions.h: the layouts of registered providers' events, from TDH. */
#pragma once
#include "base/buffer.h"
#include "base/id_map.h"
#include "format/etl/record.h"
#include "os/windows/win32.h"

/* Appends the record's TRACE_EVENT_INFO, or returns false. It blocks, since TDH loads the provider's files. */
bool description_fetch(const struct etl_record *record, struct buffer *out);

/* Lets one thread fetch what another, which must not block, will ask for. Bounded; a zeroed cache is empty. */
struct description_cache {
    SRWLOCK lock;
    struct id_map by_type;
    size_t bytes;
};

/* Blocks, the first time that it sees a type of event. */
void description_cache_prepare(struct description_cache *cache, const struct etl_record *record);
bool description_cache_find(struct description_cache *cache, const struct etl_record *record, struct buffer *out);
void description_cache_free(struct description_cache *cache);
