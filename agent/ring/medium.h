/* medium.h: where a ring's bytes lie, a file or memory, addressed by position in the stream. Any thread may use it. */
#pragma once
#include "os/file.h"
#include "ring/layout.h"
#include <uv.h>

/* A zeroed medium is a closed one. */
struct medium {
    struct ring_header header;
    struct file file;
    uint8_t *memory;
    uv_mutex_t memory_lock;
};

/* `header` is set before these two. The file is preallocated; on failure the caller removes it. */
bool medium_create_file(struct medium *medium, const char *path, uint64_t size, struct error *err);
bool medium_create_memory(struct medium *medium, struct error *err);
/* For reading only. Fails as ring_header_decode does. */
bool medium_open_file(struct medium *medium, const char *path, struct error *err);
void medium_close(struct medium *medium);

/* What a file that was cut short lacks reads as zeros. */
bool medium_read(struct medium *medium, uint64_t position, void *data, size_t size, struct error *err);
bool medium_write(struct medium *medium, uint64_t position, const void *data, size_t size, struct error *err);
