#include "session/etw/descriptions.h"

#include "base/array.h"
#include "base/units.h"
#include "session/etw/provider_guid.h"
#include <stdlib.h>
#include <xxhash.h>

#define MOST_CACHED_BYTES (16 * MEGABYTE)
#define USUAL_SIZE 4096

struct description {
    size_t size; /* 0 when TDH has none. */
    uint8_t bytes[];
};

static EVENT_RECORD native_record(const struct etl_record *record)
{
    USHORT width = record->pointer_size == 4 ? EVENT_HEADER_FLAG_32_BIT_HEADER : EVENT_HEADER_FLAG_64_BIT_HEADER;
    EVENT_RECORD native = {
        .UserData = (void *)record->payload.data,
        .UserDataLength = (USHORT)LESSER(record->payload.size, UINT16_MAX),
    };
    native.EventHeader.Size = sizeof native.EventHeader;
    native.EventHeader.Flags = record->kind == ETL_RECORD_CLASSIC ? width | EVENT_HEADER_FLAG_CLASSIC_HEADER : width;
    native.EventHeader.ProviderId = guid_to_windows(&record->provider);
    native.EventHeader.EventDescriptor = (EVENT_DESCRIPTOR){
        record->id, record->version, record->channel, record->level, record->opcode, record->task, record->keywords};
    return native;
}

bool description_fetch(const struct etl_record *record, struct buffer *out)
{
    if (record->kind == ETL_RECORD_MESSAGE)
        return false;
    EVENT_RECORD native = native_record(record);
    ULONG size = USUAL_SIZE, code = ERROR_INSUFFICIENT_BUFFER;
    for (int attempt = 0; attempt < 2 && code == ERROR_INSUFFICIENT_BUFFER; attempt++) {
        void *room = buffer_reserve(out, size);
        if (room)
            memset(room, 0, size);
        code = room ? etw_api()->event_information(&native, 0, NULL, room, &size) : ERROR_OUTOFMEMORY;
    }
    if (code == ERROR_SUCCESS)
        out->size += size;
    return code == ERROR_SUCCESS;
}

static uint64_t type_key(const struct etl_record *record)
{
    return XXH3_64bits_withSeed(&record->provider, sizeof record->provider,
                                (uint64_t)record->id << 8 | record->version);
}

/* False when it is already known, or there is no room to remember it. */
static bool is_worth_fetching(struct description_cache *cache, uint64_t key)
{
    AcquireSRWLockShared(&cache->lock);
    bool is_worth = cache->bytes < MOST_CACHED_BYTES && !id_map_get(&cache->by_type, key);
    ReleaseSRWLockShared(&cache->lock);
    return is_worth;
}

void description_cache_prepare(struct description_cache *cache, const struct etl_record *record)
{
    if (record->kind != ETL_RECORD_EVENT || record->description.size || record->id == ETL_MANIFEST_EVENT_ID ||
        !is_worth_fetching(cache, type_key(record)))
        return;
    struct buffer fetched = {0};
    description_fetch(record, &fetched);
    struct description *entry = malloc(sizeof *entry + fetched.size);
    if (entry) {
        entry->size = fetched.size;
        memcpy(entry->bytes, buffer_text(&fetched), fetched.size);
        AcquireSRWLockExclusive(&cache->lock);
        if (!id_map_get(&cache->by_type, type_key(record)) && id_map_put(&cache->by_type, type_key(record), entry))
            cache->bytes += sizeof *entry + sizeof(struct id_map_slot) + fetched.size;
        else
            free(entry);
        ReleaseSRWLockExclusive(&cache->lock);
    }
    buffer_free(&fetched);
}

bool description_cache_find(struct description_cache *cache, const struct etl_record *record, struct buffer *out)
{
    AcquireSRWLockShared(&cache->lock);
    const struct description *entry = id_map_get(&cache->by_type, type_key(record));
    bool found = entry && entry->size;
    if (found)
        buffer_append(out, entry->bytes, entry->size);
    ReleaseSRWLockShared(&cache->lock);
    return found;
}

void description_cache_free(struct description_cache *cache)
{
    id_map_free(&cache->by_type, free);
}
