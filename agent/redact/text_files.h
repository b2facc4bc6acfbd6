/* text_files.h: cleans a file that is no log, where it lies in memory. It keeps its encoding and its length. */
#pragma once
#include "redact/cleaner.h"

/* `name` is the file's within the snapshot. Returns NULL, or why it cannot be cleaned. */
const char *clean_text_file(struct cleaner *cleaner, const char *name, uint8_t *content, size_t size);
