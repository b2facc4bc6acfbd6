#include "base/units.h"
#include "base/array.h"
#include "base/text.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct unit {
    const char *spellings; /* Between spaces. */
    uint64_t scale;
};

static const struct unit duration_units[] = {
    {"ns", 1},
    {"us \xC2\xB5s \xCE\xBCs", MICROSECOND},
    {"ms msec millisecond milliseconds", MILLISECOND},
    {"s sec secs second seconds", SECOND},
    {"m min mins minute minutes", MINUTE},
    {"h hr hrs hour hours", HOUR},
    {"d day days", DAY},
    {"w week weeks", 7 * DAY},
    {NULL, 0},
};

static const struct unit size_units[] = {
    {"B byte bytes", 1},    {"KB K KiB", KILOBYTE},        {"MB M MiB", MEGABYTE},
    {"GB G GiB", GIGABYTE}, {"TB T TiB", 1024 * GIGABYTE}, {NULL, 0},
};

/* Well below overflow, so that a time plus a duration, or a sum of sizes, stays in range. */
#define LARGEST_AMOUNT (UINT64_C(1) << 61)

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

/* Also steps over the no-break space that pasting from a document brings. */
static const char *skip_spaces(const char *text)
{
    for (;;) {
        if (*text == ' ' || *text == '\t')
            text++;
        else if (text_starts_with(text, "\xC2\xA0"))
            text += 2;
        else
            return text;
    }
}

/* The scale of the unit that is all of `text`, or 0. */
static uint64_t scale_of(const struct unit *units, const char *text)
{
    char word[16];
    size_t length = strcspn(text, " \t");
    if (length >= sizeof word || *skip_spaces(text + length))
        return 0;
    memcpy(word, text, length);
    word[length] = 0;
    if (strpbrk(word, "*?"))
        return 0;
    for (; units->spellings; units++) {
        for (const char *at = units->spellings; *at; at = skip_spaces(at + length)) {
            length = strcspn(at, " ");
            if (glob_match_part(word, at, length))
                return units->scale;
        }
    }
    return 0;
}

static bool amount_parse(const char *text, const struct unit *units, const char *examples, uint64_t *out,
                         struct error *err)
{
    const char *at = skip_spaces(text);
    if (!is_digit(at[0]) && !(at[0] == '.' && is_digit(at[1])))
        return error_set(err, CAUSE_USAGE, "\"%s\" %s; write it like %s", text,
                         at[0] == '-' ? "is negative" : "does not begin with a number", examples);
    uint64_t whole = 0;
    double fraction = 0, divisor = 1;
    for (; is_digit(*at); at++)
        whole = whole > LARGEST_AMOUNT / 8 ? UINT64_MAX : whole * 10 + (uint64_t)(*at - '0');
    for (at += *at == '.'; is_digit(*at); at++) {
        if (divisor < 1e15) {
            fraction = fraction * 10 + (*at - '0');
            divisor *= 10;
        }
    }
    at = skip_spaces(at);
    uint64_t scale = !*at && !whole && fraction == 0 ? 1 : scale_of(units, at);
    if (!scale)
        return error_set(err, CAUSE_USAGE, "\"%s\" has %s; write it like %s", text,
                         !*at         ? "no unit"
                         : *at == ',' ? "a comma, and decimals take a point"
                                      : "an unknown unit",
                         examples);
    if (whole > LARGEST_AMOUNT / scale)
        return error_set(err, CAUSE_USAGE, "\"%s\" is too large", text);
    *out = whole * scale + (uint64_t)(fraction * (double)scale / divisor + 0.5);
    return true;
}

bool duration_parse(const char *text, int64_t *out, struct error *err)
{
    uint64_t amount = 0;
    if (!amount_parse(text, duration_units, "200ms, 5s, 5m, 2h or 14d", &amount, err))
        return false;
    *out = (int64_t)amount;
    return true;
}

bool size_parse(const char *text, uint64_t *out, struct error *err)
{
    return amount_parse(text, size_units, "64KB, 128MB or 1.5GB", out, err);
}

bool rate_parse(const char *text, struct rate *out, struct error *err)
{
    const uint32_t most = 100000;
    const char *at = skip_spaces(text);
    struct rate rate = {0};
    if (text_same(at, "unlimited") || text_same(at, "0")) {
        *out = rate;
        return true;
    }
    for (; is_digit(*at) && rate.count <= most; at++)
        rate.count = rate.count * 10 + (uint32_t)(*at - '0');
    if (rate.count > most)
        return error_set(err, CAUSE_USAGE, "\"%s\" is more than %" PRIu32 "; write unlimited", text, most);
    at = skip_spaces(at);
    if (*at == '/') {
        at = skip_spaces(at + 1);
        if (!duration_parse(at, &rate.window, NULL))
            rate.window = (int64_t)scale_of(duration_units, at);
    }
    if (!rate.count || !rate.window)
        return error_set(err, CAUSE_USAGE, "\"%s\" is not a rate; write it like 10/day, 3/5m or unlimited", text);
    *out = rate;
    return true;
}

/* In the largest unit, among the first `usable`, that leaves at least 1; with up to three digits. */
static struct unit_text amount_text(uint64_t amount, const struct unit *units, size_t usable, const char *sign)
{
    const struct unit *unit = units + usable - 1;
    while (unit > units && amount < unit->scale)
        unit--;
    double value = (double)amount / (double)unit->scale;
    char digits[32];
    int length = snprintf(digits, sizeof digits, "%.*f", value < 10 ? 2 : value < 100 ? 1 : 0, value);
    while (memchr(digits, '.', (size_t)length) && (digits[length - 1] == '0' || digits[length - 1] == '.'))
        length--;
    struct unit_text result;
    snprintf(result.text, sizeof result.text, "%s%.*s%.*s", sign, length, digits, (int)strcspn(unit->spellings, " "),
             unit->spellings);
    return result;
}

struct unit_text duration_text(int64_t duration)
{
    if (duration == 0)
        return (struct unit_text){"0s"};
    uint64_t amount = duration < 0 ? 0 - (uint64_t)duration : (uint64_t)duration;
    /* Weeks are read but not written, and "90s" is clearer than "1.5m". */
    size_t usable = amount < 2 * MINUTE && amount != MINUTE ? 4 : COUNT_OF(duration_units) - 2;
    return amount_text(amount, duration_units, usable, duration < 0 ? "-" : "");
}

struct unit_text size_text(uint64_t bytes)
{
    return amount_text(bytes, size_units, COUNT_OF(size_units) - 1, "");
}

struct unit_text rate_text(struct rate rate)
{
    struct unit_text result = {"unlimited"}, window = duration_text(rate.window);
    const char *word = rate.window == DAY ? "day" : rate.window == HOUR ? "hour" : window.text;
    if (rate.count)
        snprintf(result.text, sizeof result.text, "%" PRIu32 "/%.30s", rate.count, word);
    return result;
}

struct unit_text count_text(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct unit_text result = {0};
    char *at = result.text;
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *at++ = ',';
        *at++ = digits[i];
    }
    return result;
}
