#include "format/etl/manifest_chunks.h"
#include "base/array.h"
#include "base/cursor.h"
#include "format/etl/decoder.h"
#include <stdlib.h>
#include <xxhash.h>

#define ENVELOPE_SIZE 8
#define FORMAT_XML 1
#define MAJOR_VERSION 1
#define MAGIC 0x5B

struct unfinished {
    struct buffer xml;
    uint16_t total, expected;
    uint64_t touched;
};

bool etl_is_manifest_chunk(const struct etl_record *record)
{
    const uint8_t *envelope = record->payload.data;
    return record->id == ETL_MANIFEST_EVENT_ID && record->kind == ETL_RECORD_EVENT &&
           record->payload.size >= ENVELOPE_SIZE && envelope[0] == FORMAT_XML && envelope[1] == MAJOR_VERSION &&
           envelope[3] == MAGIC;
}

void etl_describe_manifest_chunk(struct schema *description)
{
    static const struct field envelope[] = {
        {.name = "Format", .type = FIELD_UINT, .size = 1},
        {.name = "MajorVersion", .type = FIELD_UINT, .size = 1},
        {.name = "MinorVersion", .type = FIELD_UINT, .size = 1},
        {.name = "Magic", .type = FIELD_UINT, .size = 1},
        {.name = "TotalChunks", .type = FIELD_UINT, .size = 2},
        {.name = "ChunkNumber", .type = FIELD_UINT, .size = 2},
    };
    description->name = "ManifestData";
    description->fields = envelope;
    description->field_count = COUNT_OF(envelope);
}

static void free_unfinished(void *value)
{
    buffer_free(&((struct unfinished *)value)->xml);
    free(value);
}

static void give_up(struct etl_chunks *chunks, uint64_t key)
{
    struct unfinished *manifest = id_map_remove(&chunks->unfinished, key);
    if (!manifest)
        return;
    chunks->bytes -= manifest->xml.size;
    free_unfinished(manifest);
}

static void make_room(struct etl_chunks *chunks)
{
    while (chunks->bytes > ETL_MAX_UNFINISHED_BYTES || chunks->unfinished.count >= ETL_MAX_UNFINISHED) {
        uint64_t key, stalest_key = 0, stalest = UINT64_MAX;
        size_t position = 0;
        for (const struct unfinished *manifest; (manifest = id_map_next(&chunks->unfinished, &position, &key));) {
            stalest_key = manifest->touched < stalest ? key : stalest_key;
            stalest = LESSER(stalest, manifest->touched);
        }
        give_up(chunks, stalest_key);
    }
}

static void begin(struct etl_chunks *chunks, uint64_t key, uint16_t total)
{
    give_up(chunks, key);
    struct unfinished *manifest = calloc(1, sizeof *manifest);
    if (manifest && id_map_put(&chunks->unfinished, key, manifest))
        manifest->total = total;
    else
        free(manifest);
}

bool etl_chunks_add(struct etl_chunks *chunks, const struct etl_record *record, struct buffer *xml)
{
    uint64_t key =
        XXH3_64bits_withSeed(&record->provider, sizeof record->provider, (uint64_t)record->pid << 32 | record->tid);
    uint16_t total = load_u16(record->payload.data + 4), number = load_u16(record->payload.data + 6);
    size_t size = record->payload.size - ENVELOPE_SIZE;
    make_room(chunks);
    if (number == 0)
        begin(chunks, key, total);
    struct unfinished *manifest = id_map_get(&chunks->unfinished, key);
    if (!manifest || manifest->total != total || manifest->expected != number || number >= total ||
        manifest->xml.size + size > ETL_MAX_MANIFEST_SIZE || !buffer_reserve(&manifest->xml, size)) {
        give_up(chunks, key);
        return false;
    }
    buffer_append(&manifest->xml, record->payload.data + ENVELOPE_SIZE, size);
    chunks->bytes += size;
    manifest->touched = ++chunks->count;
    if (++manifest->expected < total)
        return false;
    *xml = manifest->xml;
    chunks->bytes -= xml->size;
    free(id_map_remove(&chunks->unfinished, key));
    return true;
}

void etl_chunks_free(struct etl_chunks *chunks)
{
    id_map_free(&chunks->unfinished, free_unfinished);
    chunks->bytes = 0;
}
