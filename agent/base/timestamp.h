/* timestamp.h: nanoseconds since 1970 (UTC), to and from text and the calendar. */
#pragma once
#include "base/error.h"
#include <stdint.h>

#define TIME_NEVER INT64_MAX
#define TIMESTAMP_LENGTH 30

struct calendar_time {
    int year, month, day, hour, minute, second, nanosecond; /* Month and day count from 1. */
    int weekday;                                            /* 0 is Sunday; ignored on input. */
};

struct timestamp_text {
    char text[TIMESTAMP_LENGTH + 1];
};

struct calendar_time timestamp_to_calendar(int64_t time);
/* False for a date that does not exist or lies outside 1678 to 2261. */
bool timestamp_from_calendar(const struct calendar_time *date, int64_t *out);
/* From Windows' 100 ns ticks since 1601, clamped to what fits. */
int64_t timestamp_from_filetime(int64_t ticks);
struct timestamp_text timestamp_text(int64_t time); /* 2026-01-02T03:04:05.123456789Z */
/* ISO 8601: a date, then optionally 'T' or a space, a time, a fraction and a zone. No zone means UTC. */
bool timestamp_parse(const char *text, int64_t *out, struct error *err);

/* time + duration, clamped instead of overflowing. */
static inline int64_t time_add(int64_t time, int64_t duration)
{
    if (duration > 0)
        return time > INT64_MAX - duration ? INT64_MAX : time + duration;
    return time < INT64_MIN - duration ? INT64_MIN : time + duration;
}
