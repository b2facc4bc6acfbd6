#include "session/etw/descriptions.h"

#include "base/array.h"
#include "base/units.h"
#include "session/etw/bounded_call.h"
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
    EVENT_RECORD native = {.UserDataLength = (USHORT)LESSER(record->payload.size, UINT16_MAX)};
    native.EventHeader.Size = sizeof native.EventHeader;
    native.EventHeader.Flags = record->kind == ETL_RECORD_CLASSIC ? width | EVENT_HEADER_FLAG_CLASSIC_HEADER : width;
    native.EventHeader.ProviderId = guid_to_windows(&record->provider);
    native.EventHeader.EventDescriptor = (EVENT_DESCRIPTOR){
        record->id, record->version, record->channel, record->level, record->opcode, record->task, record->keywords};
    return native;
}

struct lookup {
    EVENT_RECORD record;
    struct buffer answer;
    uint8_t payload[UINT16_MAX];
};

static ULONG run_lookup(void *arguments)
{
    struct lookup *lookup = arguments;
    lookup->record.UserData = lookup->payload;
    ULONG size = USUAL_SIZE, code = ERROR_INSUFFICIENT_BUFFER;
    for (int attempt = 0; attempt < 2 && code == ERROR_INSUFFICIENT_BUFFER; attempt++) {
        void *room = buffer_reserve(&lookup->answer, size);
        if (room)
            memset(room, 0, size);
        code = room ? etw_api()->event_information(&lookup->record, 0, NULL, room, &size) : ERROR_OUTOFMEMORY;
    }
    if (code == ERROR_SUCCESS)
        lookup->answer.size = size;
    return code;
}

static void undo_lookup(void *arguments, ULONG result)
{
    (void)result;
    buffer_free(&((struct lookup *)arguments)->answer);
}

static ULONG look_up(const struct etl_record *record, struct buffer *out)
{
    struct lookup lookup = {.record = native_record(record)};
    if (record->payload.size)
        memcpy(lookup.payload, record->payload.data, lookup.record.UserDataLength);
    struct bounded_call call = {"looking up", "the layout of an event", run_lookup, .undo = undo_lookup};
    ULONG code = bounded_call_make(call, &lookup, sizeof lookup);
    buffer_append(out, lookup.answer.data, lookup.answer.size);
    buffer_free(&lookup.answer);
    return code;
}

bool description_fetch(const struct etl_record *record, struct buffer *out)
{
    return record->kind != ETL_RECORD_MESSAGE && look_up(record, out) == ERROR_SUCCESS && !out->failed;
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
    bool is_answered = look_up(record, &fetched) != CALL_UNANSWERED;
    struct description *entry = is_answered ? malloc(sizeof *entry + fetched.size) : NULL;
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
