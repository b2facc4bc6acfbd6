#include "base/utf16.h"
#include <stdlib.h>
#include <windows.h>

bool utf16_decode(const uint8_t *bytes, size_t size, bool is_big_endian, struct buffer *out, struct error *err)
{
    int units = (int)((size + 1) / 2);
    char *to = (char *)buffer_reserve(out, 3 * (size_t)units);
    wchar_t *wide = to ? malloc(size + 2) : NULL;
    if (!wide)
        return error_no_memory(err);
    wide[size / 2] = 0xD800; /* An odd last byte is half a character too. */
    for (size_t i = 0; i < size / 2; i++)
        wide[i] = (wchar_t)(bytes[2 * i + is_big_endian] | bytes[2 * i + !is_big_endian] << 8);
    int count = WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, wide, units, to, 3 * units, NULL, NULL);
    out->size += (size_t)(count ? count : WideCharToMultiByte(CP_UTF8, 0, wide, units, to, 3 * units, NULL, NULL));
    free(wide);
    return count || !units || error_set(err, CAUSE_USAGE, "the UTF-16 text has half a character");
}
