#include "base/guid.h"
#include <string.h>

/* Where each byte's two digits stand in the text: the first three groups are little-endian. */
static const uint8_t digit_positions[16] = {6, 4, 2, 0, 11, 9, 16, 14, 19, 21, 24, 26, 28, 30, 32, 34};
static const char hex_digits[] = "0123456789abcdef";

struct guid_text guid_text(const struct guid *guid)
{
    struct guid_text result = {"00000000-0000-0000-0000-000000000000"};
    for (size_t i = 0; i < sizeof guid->bytes; i++) {
        result.text[digit_positions[i]] = hex_digits[guid->bytes[i] >> 4];
        result.text[digit_positions[i] + 1] = hex_digits[guid->bytes[i] & 15];
    }
    return result;
}

static int hex_value(char digit)
{
    const char *found = strchr(hex_digits, digit >= 'A' && digit <= 'F' ? digit + ('a' - 'A') : digit);
    return found ? (int)(found - hex_digits) : -1;
}

bool guid_parse(const char *text, struct guid *out)
{
    size_t length = strlen(text);
    if (length == 38 && text[0] == '{' && text[37] == '}')
        text++;
    else if (length != 36)
        return false;
    if (text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-')
        return false;
    struct guid guid;
    for (size_t i = 0; i < sizeof guid.bytes; i++) {
        int high = hex_value(text[digit_positions[i]]), low = hex_value(text[digit_positions[i] + 1]);
        if (high < 0 || low < 0)
            return false;
        guid.bytes[i] = (uint8_t)(high << 4 | low);
    }
    *out = guid;
    return true;
}

bool guid_equal(const struct guid *a, const struct guid *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

bool guid_is_zero(const struct guid *guid)
{
    static const struct guid zero;
    return guid_equal(guid, &zero);
}
