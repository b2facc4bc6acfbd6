#include "ring/kept_file.h"
#include "base/cursor.h"
#include "base/text.h"
#include "os/file.h"
#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789.-"

bool kept_key_is_valid(const char *key)
{
    size_t length = strspn(key, KEY_CHARACTERS);
    return length > 0 && length < KEPT_KEY_CAPACITY && key[length] == '\0';
}

char *kept_file_path(const char *folder, const char *key, uint64_t generation)
{
    return text_format("%s/%s@%" PRIu64, folder, key, generation);
}

bool kept_file_parse_name(const char *name, char key[KEPT_KEY_CAPACITY], uint64_t *generation)
{
    size_t length = strspn(name, KEY_CHARACTERS);
    if (length == 0 || length >= KEPT_KEY_CAPACITY || name[length] != '@')
        return false;
    text_put(key, length + 1, name);
    char *end;
    *generation = strtoull(name + length + 1, &end, 10);
    return *generation > 0 && *end == '\0';
}

bool kept_file_write(const char *path, uint64_t offset, struct buffer *record, struct error *err)
{
    size_t size = record->size - KEPT_RECORD_HEADER_SIZE;
    store_u64(record->data, XXH3_64bits(record->data + KEPT_RECORD_HEADER_SIZE, size));
    store_u64(record->data + 8, size);
    struct file file = {0};
    bool written =
        file_open(path, FILE_MODE_UPDATE, &file, err) && file_write_at(&file, offset, record->data, record->size, err);
    file_close(&file);
    return written;
}

/* Moves the intact records' data down over their headers. Returns the data's size. */
static size_t unwrap_records(uint8_t *bytes, size_t size, uint64_t *intact)
{
    struct cursor cur = cursor_over(bytes, size);
    size_t unwrapped = 0;
    for (*intact = 0;;) {
        uint64_t checksum = cursor_u64(&cur);
        size_t length = (size_t)cursor_u64(&cur);
        const uint8_t *data = cursor_take(&cur, length);
        if (!data)
            return unwrapped;
        if (XXH3_64bits(data, length) != checksum)
            continue;
        *intact += KEPT_RECORD_HEADER_SIZE + length;
        memmove(bytes + unwrapped, data, length);
        unwrapped += length;
    }
}

bool kept_file_read(const char *path, uint64_t size, struct buffer *out, uint64_t *intact, struct error *err)
{
    uint8_t *room = buffer_reserve(out, (size_t)size);
    if (!room)
        return error_no_memory(err);
    struct file file = {0};
    size_t got;
    bool read = file_open(path, FILE_MODE_READ, &file, err) && file_read_at(&file, 0, room, (size_t)size, &got, err);
    file_close(&file);
    if (read)
        out->size += unwrap_records(room, got, intact);
    return read;
}

bool kept_file_sync(const char *path, struct error *err)
{
    struct file file = {0};
    bool synced = file_open(path, FILE_MODE_UPDATE, &file, err) && file_sync(&file, err);
    file_close(&file);
    return synced;
}
