#include "base/utf16.h"
#include "base/array.h"
#include <errno.h>
#include <iconv.h>

bool utf16_decode(const uint8_t *bytes, size_t size, bool is_big_endian, struct buffer *out, struct error *err)
{
    size_t room = 2 * size + 3;
    char *from = (char *)bytes, *to = (char *)buffer_reserve(out, room);
    if (!to)
        return error_no_memory(err);
    iconv_t converter = iconv_open("UTF-8", is_big_endian ? "UTF-16BE" : "UTF-16LE");
    if ((intptr_t)converter == -1)
        return error_from_errno(err, errno, "loading the C library's converter for UTF-16");
    bool is_valid = true;
    while (iconv(converter, &from, &size, &to, &room) == (size_t)-1) {
        is_valid = error_set(err, CAUSE_USAGE, "the UTF-16 text has half a character");
        to = stpcpy(to, "\uFFFD");
        from += LESSER(size, 2);
        size -= LESSER(size, 2);
    }
    iconv_close(converter);
    out->size = (size_t)(to - (char *)out->data);
    return is_valid;
}
