#include "ring/spill.h"
#include "base/array.h"
#include "base/cursor.h"
#include <xxhash.h>

#define HEADER_SIZE 56
#define CHECKSUM_AT 48

static const char magic[8] = "FLRCPIN1";

static uint64_t offset_of(const struct spill *spill, uint64_t position)
{
    return HEADER_SIZE + position - spill->origin.start.position;
}

bool spill_create(struct spill *spill, const char *path, uint64_t salt, struct error *err)
{
    const struct spill_origin *origin = &spill->origin;
    uint8_t header[HEADER_SIZE];
    memcpy(header, magic, sizeof magic);
    store_u64(header + 8, origin->start.position);
    store_u64(header + 16, origin->start.sequence);
    store_u64(header + 24, origin->start.events);
    store_u64(header + 32, (uint64_t)origin->complete_from);
    store_u64(header + 40, origin->wrapped);
    store_u64(header + CHECKSUM_AT, XXH3_64bits_withSeed(header, CHECKSUM_AT, salt));
    return file_open(path, FILE_MODE_NEW, &spill->file, err) &&
           file_write_at(&spill->file, 0, header, sizeof header, err);
}

bool spill_open(struct spill *spill, const char *path, uint64_t salt)
{
    uint8_t header[HEADER_SIZE];
    size_t got = 0;
    struct file_info info;
    if (!file_open(path, FILE_MODE_READ, &spill->file, NULL) || !file_describe(&spill->file, &info, NULL) ||
        !file_read_at(&spill->file, 0, header, sizeof header, &got, NULL) || got < sizeof header ||
        memcmp(header, magic, sizeof magic) != 0 ||
        load_u64(header + CHECKSUM_AT) != XXH3_64bits_withSeed(header, CHECKSUM_AT, salt)) {
        file_close(&spill->file);
        return false;
    }
    spill->origin = (struct spill_origin){
        .start = {load_u64(header + 8), load_u64(header + 16), load_u64(header + 24), 0},
        .complete_from = (int64_t)load_u64(header + 32),
        .wrapped = load_u64(header + 40) != 0,
    };
    spill->end = spill->origin.start.position + (info.size - HEADER_SIZE);
    return true;
}

bool spill_write(struct spill *spill, uint64_t position, const void *data, size_t size, struct error *err)
{
    return file_write_at(&spill->file, offset_of(spill, position), data, size, err);
}

bool spill_overlay(struct spill *spill, uint64_t end, uint64_t position, void *data, size_t size, struct error *err)
{
    uint64_t from = GREATER(position, spill->origin.start.position), to = LESSER(position + size, end);
    size_t got;
    return from >= to || file_read_at(&spill->file, offset_of(spill, from), (uint8_t *)data + (from - position),
                                      (size_t)(to - from), &got, err);
}
