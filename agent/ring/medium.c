#include "ring/medium.h"
#include "base/array.h"
#include "base/units.h"
#include "os/platform.h"
#include <stdlib.h>

/* A larger claim in a header is damage, and would take for ever to scan. */
#define MAX_MISSING_BYTES (4 * GIGABYTE)

bool medium_create_file(struct medium *medium, const char *path, uint64_t size, struct error *err)
{
    uint8_t header[RING_HEADER_SIZE];
    ring_header_encode(&medium->header, header);
    /* Sync now, so that recovery never finds chunks behind a missing header. */
    return file_open(path, FILE_MODE_NEW, &medium->file, err) && file_allocate(&medium->file, size, err) &&
           file_write_at(&medium->file, 0, header, sizeof header, err) && file_sync(&medium->file, err);
}

bool medium_create_memory(struct medium *medium, struct error *err)
{
    uint8_t *memory = medium->header.capacity <= SIZE_MAX ? calloc(1, (size_t)medium->header.capacity) : NULL;
    if (!memory || uv_mutex_init(&medium->memory_lock) != 0) {
        free(memory);
        return error_no_memory(err);
    }
    medium->memory = memory;
    return true;
}

bool medium_open_file(struct medium *medium, const char *path, struct error *err)
{
    uint8_t header[RING_HEADER_SIZE] = {0};
    size_t got;
    struct file_info info;
    if (!file_open(path, FILE_MODE_READ, &medium->file, err) || !file_describe(&medium->file, &info, err) ||
        !file_read_at(&medium->file, 0, header, sizeof header, &got, err))
        return false;
    if (!ring_header_decode(header, &medium->header, err))
        return error_wrap(err, "%s", path);
    if (medium->header.capacity > info.size + MAX_MISSING_BYTES)
        return error_set(err, CAUSE_DAMAGED, "%s: offset 16: the file is far shorter than its header says", path);
    return true;
}

void medium_close(struct medium *medium)
{
    file_close(&medium->file);
    if (medium->memory)
        uv_mutex_destroy(&medium->memory_lock);
    free(medium->memory);
    medium->memory = NULL;
}

static void copy_locked(struct medium *medium, void *to, const void *from, size_t size)
{
    uv_mutex_lock(&medium->memory_lock);
    memcpy(to, from, size);
    uv_mutex_unlock(&medium->memory_lock);
}

bool medium_read(struct medium *medium, uint64_t position, void *data, size_t size, struct error *err)
{
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t offset = (position + done) % medium->header.capacity;
        uint8_t *to = (uint8_t *)data + done;
        size_t got = part = (size_t)LESSER(size - done, medium->header.capacity - offset);
        if (medium->memory)
            copy_locked(medium, to, medium->memory + offset, part);
        else if (!file_read_at(&medium->file, RING_HEADER_SPACE + offset, to, part, &got, err))
            return false;
        memset(to + got, 0, part - got);
    }
    return true;
}

bool medium_write(struct medium *medium, uint64_t position, const void *data, size_t size, struct error *err)
{
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t offset = (position + done) % medium->header.capacity;
        const uint8_t *from = (const uint8_t *)data + done;
        part = (size_t)LESSER(size - done, medium->header.capacity - offset);
        if (medium->memory)
            copy_locked(medium, medium->memory + offset, from, part);
        else if (!file_write_at(&medium->file, RING_HEADER_SPACE + offset, from, part, err))
            return false;
    }
    return true;
}
