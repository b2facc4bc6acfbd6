#include "event/scalar.h"
#include "base/timestamp.h"
#include "base/unicode.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char hex_digits[] = "0123456789abcdef";

static bool text_in(struct buffer *scratch, struct value *out)
{
    out->kind = VALUE_TEXT;
    out->text.data = buffer_text(scratch);
    out->text.size = scratch->size;
    return !scratch->failed;
}

bool scalar_from_utf8(const uint8_t *at, size_t size, struct buffer *scratch, struct value *out)
{
    const char *text = (const char *)at;
    if (utf8_valid_prefix(text, size) == size) {
        out->kind = VALUE_TEXT;
        out->text.data = text;
        out->text.size = size;
        return true;
    }
    buffer_clear(scratch);
    utf8_append_repaired(scratch, text, size);
    return text_in(scratch, out);
}

bool scalar_from_bits(uint64_t bits, struct buffer *scratch, struct value *out)
{
    char text[18], *end = text + sizeof text, *at = end;
    uint64_t rest = bits;
    do
        *--at = hex_digits[rest & 15];
    while (rest >>= 4);
    *--at = 'x';
    *--at = '0';
    buffer_clear(scratch);
    buffer_append(scratch, at, (size_t)(end - at));
    out->is_hex = true;
    out->bits = bits;
    return text_in(scratch, out);
}

static void append_hex(struct buffer *out, const uint8_t *at, size_t size)
{
    uint8_t *room = buffer_reserve(out, 2 * size);
    for (size_t i = 0; room && i < size; i++, out->size += 2) {
        room[2 * i] = (uint8_t)hex_digits[at[i] >> 4];
        room[2 * i + 1] = (uint8_t)hex_digits[at[i] & 15];
    }
}

static unsigned load_big_u16(const uint8_t *at)
{
    return (unsigned)at[0] << 8 | at[1];
}

static void append_ipv4(struct buffer *out, const uint8_t *at)
{
    buffer_printf(out, "%u.%u.%u.%u", at[0], at[1], at[2], at[3]);
}

/* The longest run of two or more zero groups is written "::". */
static void append_ipv6(struct buffer *out, const uint8_t *at)
{
    int gap = -1, gap_length = 1;
    for (int group = 0, run = 0; group < 8; group++) {
        run = load_big_u16(at + 2 * group) ? 0 : run + 1;
        if (run > gap_length) {
            gap = group - run + 1;
            gap_length = run;
        }
    }
    for (int group = 0; group < 8; group++) {
        if (group == gap) {
            buffer_append_text(out, "::");
            group += gap_length - 1;
        } else {
            bool follows_colon = group == 0 || (gap >= 0 && group == gap + gap_length);
            buffer_printf(out, "%s%x", follows_colon ? "" : ":", load_big_u16(at + 2 * group));
        }
    }
}

static void append_sockaddr(struct buffer *out, const uint8_t *at, size_t size)
{
    enum { FAMILY_IPV4 = 2, FAMILY_IPV6_WINDOWS = 23 };
    if (size >= 8 && load_u16(at) == FAMILY_IPV4) {
        append_ipv4(out, at + 4);
        buffer_printf(out, ":%u", load_big_u16(at + 2));
    } else if (size >= 24 && load_u16(at) == FAMILY_IPV6_WINDOWS) {
        buffer_append_text(out, "[");
        append_ipv6(out, at + 8);
        buffer_printf(out, "]:%u", load_big_u16(at + 2));
    } else {
        append_hex(out, at, size);
    }
}

static void append_sid(struct buffer *out, const uint8_t *at, size_t size)
{
    if (size < 8)
        return;
    uint64_t authority = 0;
    for (size_t i = 2; i < 8; i++)
        authority = authority << 8 | at[i];
    buffer_printf(out, "S-%u-%" PRIu64, at[0], authority);
    for (size_t i = 8; i + 4 <= size; i += 4)
        buffer_printf(out, "-%" PRIu32, load_u32(at + i));
}

/* .NET's dates run from year 1 to 9999, beyond what nanoseconds hold; the calendar repeats every 400 years. */
static void append_filetime(struct buffer *out, int64_t ticks)
{
    const int64_t ticks_per_era = INT64_C(146097) * 86400 * 10000000, ticks_at_1800 = INT64_C(62798112000000000);
    int64_t eras = ticks / ticks_per_era, rest = ticks % ticks_per_era;
    for (; rest < ticks_at_1800; eras--)
        rest += ticks_per_era;
    int64_t time = timestamp_from_filetime(rest);
    buffer_printf(out, "%04" PRId64 "%s", timestamp_to_calendar(time).year + eras * 400, timestamp_text(time).text + 4);
}

static void append_systemtime(struct buffer *out, const uint8_t *at)
{
    buffer_printf(out, "%04u-%02u-%02uT%02u:%02u:%02u.%03u000000Z", load_u16(at), load_u16(at + 2), load_u16(at + 6),
                  load_u16(at + 8), load_u16(at + 10), load_u16(at + 12), load_u16(at + 14));
}

static void append_as_text(struct buffer *out, enum field_type type, const uint8_t *at, size_t size)
{
    struct guid guid;
    switch (type) {
    case FIELD_UTF16:
        utf8_append_from_utf16(out, at, utf16_size_to_nul(at, size) / 2);
        break;
    case FIELD_GUID:
        memcpy(guid.bytes, at, sizeof guid.bytes);
        buffer_append_text(out, guid_text(&guid).text);
        break;
    case FIELD_FILETIME:
        append_filetime(out, (int64_t)load_u64(at));
        break;
    case FIELD_SYSTEMTIME:
        append_systemtime(out, at);
        break;
    case FIELD_IPV4:
        append_ipv4(out, at);
        break;
    case FIELD_IPV6:
        append_ipv6(out, at);
        break;
    case FIELD_SOCKADDR:
        append_sockaddr(out, at, size);
        break;
    case FIELD_SID:
    case FIELD_TOKEN_SID:
        append_sid(out, at, size);
        break;
    default:
        append_hex(out, at, size);
    }
}

/* A float reads as the shortest decimal that names it, so 0.1f equals the 0.1 of a rule. */
static double load_real(const uint8_t *at, size_t size)
{
    double wide;
    float narrow;
    if (size == sizeof wide) {
        memcpy(&wide, at, sizeof wide);
        return wide;
    }
    memcpy(&narrow, at, sizeof narrow);
    for (int digits = 6; digits <= 9; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", digits, (double)narrow);
        wide = strtod(text, NULL);
        if (strtof(text, NULL) == narrow)
            return wide;
    }
    return narrow;
}

static bool set_integer(struct value *out, int64_t integer)
{
    out->kind = VALUE_INT;
    out->integer = integer;
    return true;
}

bool scalar_read(enum field_type type, const uint8_t *at, size_t size, struct buffer *scratch, struct value *out)
{
    const uint8_t *nul;
    uint64_t bits;
    switch (type) {
    case FIELD_INT:
        return set_integer(out, load_signed(at, size));
    case FIELD_UINT:
    case FIELD_POINTER:
        bits = load_unsigned(at, size);
        return type == FIELD_UINT && bits <= INT64_MAX ? set_integer(out, (int64_t)bits)
                                                       : scalar_from_bits(bits, scratch, out);
    case FIELD_PORT:
        return set_integer(out, load_big_u16(at));
    case FIELD_BOOL:
        out->kind = VALUE_BOOL;
        out->boolean = load_unsigned(at, size) != 0;
        return true;
    case FIELD_FLOAT:
        out->kind = VALUE_FLOAT;
        out->real = load_real(at, size);
        return true;
    case FIELD_UTF8:
        nul = memchr(at, 0, size);
        return scalar_from_utf8(at, nul ? (size_t)(nul - at) : size, scratch, out);
    default:
        buffer_clear(scratch);
        append_as_text(scratch, type, at, size);
        return text_in(scratch, out);
    }
}
