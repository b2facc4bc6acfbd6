#include "base/timestamp.h"
#include "base/units.h"
#include <string.h>

/* Years here begin in March, which puts the leap day last; 400 of them repeat exactly. */
#define DAYS_PER_ERA 146097
#define DAYS_FROM_YEAR_0_TO_1970 719468

static int64_t days_from_date(int year, int month, int day)
{
    year -= month <= 2;
    int day_of_year = (153 * (month > 2 ? month - 3 : month + 9) + 2) / 5 + day - 1;
    return (int64_t)year * 365 + year / 4 - year / 100 + year / 400 + day_of_year - DAYS_FROM_YEAR_0_TO_1970;
}

struct calendar_time timestamp_to_calendar(int64_t time)
{
    int64_t days = time / DAY - (time % DAY < 0), rest = time % DAY + (time % DAY < 0 ? DAY : 0);
    int year = (int)((days + DAYS_FROM_YEAR_0_TO_1970) * 400 / DAYS_PER_ERA) + 1;
    while (days_from_date(year, 3, 1) > days)
        year--;
    int day_of_year = (int)(days - days_from_date(year, 3, 1));
    int from_march = (5 * day_of_year + 2) / 153;
    return (struct calendar_time){
        .year = year + (from_march >= 10),
        .month = from_march < 10 ? from_march + 3 : from_march - 9,
        .day = day_of_year - (153 * from_march + 2) / 5 + 1,
        .hour = (int)(rest / HOUR),
        .minute = (int)(rest / MINUTE % 60),
        .second = (int)(rest / SECOND % 60),
        .nanosecond = (int)(rest % SECOND),
        .weekday = (int)((days % 7 + 11) % 7),
    };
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
    int64_t midnight = days_from_date(date->year, date->month, date->day) * DAY;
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
