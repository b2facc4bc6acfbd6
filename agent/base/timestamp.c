#include "base/timestamp.h"
#include "base/units.h"
#include <string.h>
#include <time.h>

/* Windows' C library knows no time before 1970, so it is given the same day 400 years on, where the calendar repeats.
 */
#define ERA_YEARS 400
#define ERA_SECONDS (146097 * (DAY / SECOND))

struct calendar_time timestamp_to_calendar(int64_t time)
{
    int rest = (int)(time % SECOND);
    time_t seconds = time / SECOND - (rest < 0) + ERA_SECONDS;
    struct tm date;
    gmtime_r(&seconds, &date);
    return (struct calendar_time){
        date.tm_year + 1900 - ERA_YEARS,      date.tm_mon + 1, date.tm_mday, date.tm_hour, date.tm_min, date.tm_sec,
        rest < 0 ? rest + (int)SECOND : rest, date.tm_wday};
}

static bool within(int value, int least, int most)
{
    return value >= least && value <= most;
}

bool timestamp_from_calendar(const struct calendar_time *date, int64_t *out)
{
    if (!within(date->year, 1678, 2261) || !within(date->month, 1, 12) || !within(date->day, 1, 31) ||
        !within(date->hour, 0, 23) || !within(date->minute, 0, 59) || !within(date->second, 0, 60) ||
        !within(date->nanosecond, 0, 999999999))
        return false;
    struct tm day = {.tm_year = date->year + ERA_YEARS - 1900, .tm_mon = date->month - 1, .tm_mday = date->day};
    int64_t midnight = (timegm(&day) - ERA_SECONDS) * SECOND;
    if (timestamp_to_calendar(midnight).day != date->day)
        return false;
    *out = midnight + date->hour * HOUR + date->minute * MINUTE + date->second * SECOND + date->nanosecond;
    return true;
}

int64_t timestamp_from_filetime(int64_t ticks)
{
    const int64_t ticks_at_1970 = INT64_C(116444736000000000), reach = INT64_MAX / 100;
    if (ticks < ticks_at_1970 - reach)
        return -reach * 100;
    return ticks - ticks_at_1970 > reach ? reach * 100 : (ticks - ticks_at_1970) * 100;
}

static void put_digits(char *at, int width, int value)
{
    for (unsigned rest = (unsigned)value; width--; rest /= 10)
        at[width] = (char)('0' + rest % 10);
}

struct timestamp_text timestamp_text(int64_t time)
{
    struct calendar_time date = timestamp_to_calendar(time);
    struct timestamp_text result = {"0000-00-00T00:00:00.000000000Z"};
    put_digits(result.text, 4, date.year);
    put_digits(result.text + 5, 2, date.month);
    put_digits(result.text + 8, 2, date.day);
    put_digits(result.text + 11, 2, date.hour);
    put_digits(result.text + 14, 2, date.minute);
    put_digits(result.text + 17, 2, date.second);
    put_digits(result.text + 20, 9, date.nanosecond);
    return result;
}

static bool take_digits(const char **at, int least, int most, int *out)
{
    int count = 0;
    for (*out = 0; count < most && within(**at, '0', '9'); count++)
        *out = *out * 10 + (*(*at)++ - '0');
    return count >= least;
}

static bool take_one_of(const char **at, const char *characters)
{
    if (!**at || !strchr(characters, **at))
        return false;
    (*at)++;
    return true;
}

static bool take_time_of_day(const char **at, struct calendar_time *date)
{
    if (!take_digits(at, 1, 2, &date->hour) || !take_one_of(at, ":") || !take_digits(at, 2, 2, &date->minute))
        return false;
    if (!take_one_of(at, ":"))
        return true;
    if (!take_digits(at, 2, 2, &date->second))
        return false;
    if (!take_one_of(at, ".,"))
        return true;
    const char *first = *at;
    for (int place = 100000000; within(**at, '0', '9'); place /= 10)
        date->nanosecond += place * (*(*at)++ - '0');
    return *at > first;
}

static bool take_zone(const char **at, int64_t *offset)
{
    take_one_of(at, " ");
    if (strcmp(*at, "UTC") == 0)
        *at += 3;
    char sign = **at;
    if (take_one_of(at, "Zz") || !take_one_of(at, "+-"))
        return true;
    int hours = 0, minutes = 0;
    if (!take_digits(at, 2, 2, &hours) || hours > 23)
        return false;
    if ((take_one_of(at, ":") || **at) && (!take_digits(at, 2, 2, &minutes) || minutes > 59))
        return false;
    *offset = (sign == '-' ? -1 : 1) * (hours * HOUR + minutes * MINUTE);
    return true;
}

bool timestamp_parse(const char *text, int64_t *out, struct error *err)
{
    const char *at = text;
    struct calendar_time date = {0};
    int64_t offset = 0, time = 0;
    bool read = take_digits(&at, 4, 4, &date.year) && take_one_of(&at, "-/") && take_digits(&at, 1, 2, &date.month) &&
                take_one_of(&at, "-/") && take_digits(&at, 1, 2, &date.day) &&
                (!take_one_of(&at, "Tt ") || (take_time_of_day(&at, &date) && take_zone(&at, &offset))) && !*at;
    if (!read)
        return error_set(err, CAUSE_USAGE, "\"%s\" is not a time; write it like 2026-01-02 or 2026-01-02T03:04:05Z",
                         text);
    if (!timestamp_from_calendar(&date, &time))
        return error_set(err, CAUSE_USAGE, "\"%s\" is not in the calendar between 1678 and 2261", text);
    *out = time - offset;
    return true;
}
