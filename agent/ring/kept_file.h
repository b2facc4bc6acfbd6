/* kept_file.h: one kept value on disk: a file KEY@GENERATION of checksummed records, which is only appended to.
 * A record is u64 checksum of the data, u64 size, the data. A key's value is the intact records of its highest
 * generation that has any. */
#pragma once
#include "base/buffer.h"

#define KEPT_KEY_CAPACITY 65
#define KEPT_RECORD_HEADER_SIZE 16

bool kept_key_is_valid(const char *key);
/* A new string, or NULL. */
char *kept_file_path(const char *folder, const char *key, uint64_t generation);
bool kept_file_parse_name(const char *name, char key[KEPT_KEY_CAPACITY], uint64_t *generation);

/* `record` begins with room for the header, which this fills in. */
bool kept_file_write(const char *path, uint64_t offset, struct buffer *record, struct error *err);
/* Appends the data of the intact records within the first `size` bytes. *intact is how many of those bytes they take.
 * A damaged record is passed over; with a damaged size, those after it are lost too. */
bool kept_file_read(const char *path, uint64_t size, struct buffer *out, uint64_t *intact, struct error *err);
bool kept_file_sync(const char *path, struct error *err);
