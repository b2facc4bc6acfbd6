/* xpress.h: the plain LZ77 variant of Microsoft's XPRESS (MS-XCA), which packs the buffers of merged traces. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* False unless the input fills exactly `size` bytes. */
bool xpress_expand(const uint8_t *packed, size_t packed_size, uint8_t *out, size_t size);
