/* bundle_zip.h: a zip as a bundle. No entry's name ever becomes a path: entries are unpacked, when first read,
 * into the bundle's spool. */
#pragma once
#include "snapshot/bundle.h"

bool bundle_zip_recognise(const uint8_t *head, size_t size);
/* Refuses a zip with a name that leaves its folder, or past a limit, before it unpacks anything. */
bool bundle_zip_list(struct bundle *bundle, const char *path, uint64_t zip_size, struct error *err);
void bundle_zip_close(struct bundle *bundle);
