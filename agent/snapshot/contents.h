/* contents.h: the files in a snapshot's folder, and making them safe to publish. */
#pragma once
#include "base/string_list.h"
#include <jansson.h>
#include <stdint.h>

/* Names are relative to the folder, with '/'. Zeroed, it is empty. */
struct contents {
    struct string_list files, folders;
    uint64_t bytes;
};

bool contents_list(const char *folder, struct contents *out, struct error *err);
void contents_free(struct contents *contents);
/* The bytes in a folder, as far as they can be counted. */
uint64_t contents_size(const char *folder);

/* Syncs every file and subfolder, and returns the manifest's "files". */
json_t *contents_seal(const char *folder, struct error *err);
