/* units.h: durations (nanoseconds), sizes (bytes, powers of 1024), rates and counts, as people write them. */
#pragma once
#include "base/error.h"
#include <stdint.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define KILOBYTE UINT64_C(1024)
#define MEGABYTE (1024 * KILOBYTE)
#define GIGABYTE (1024 * MEGABYTE)

/* At most `count` in any `window`. A count of 0 means no limit. */
struct rate {
    uint32_t count;
    int64_t window;
};

/* Case and spaces before the unit are ignored; only "0" may lack a unit. Failures are CAUSE_USAGE. */
bool duration_parse(const char *text, int64_t *out, struct error *err); /* "200ms", "1.5 s", "14d" */
bool size_parse(const char *text, uint64_t *out, struct error *err);    /* "64KB", "1.5 gb" */
bool rate_parse(const char *text, struct rate *out, struct error *err); /* "10/day", "3/5m", "unlimited", "0" */

/* Returned by value, for use within one expression: printf("%s", size_text(bytes).text). */
struct unit_text {
    char text[48];
};
struct unit_text duration_text(int64_t duration); /* "1.74s", "5m" */
struct unit_text size_text(uint64_t bytes);       /* "1.5GB" */
struct unit_text rate_text(struct rate rate);     /* "10/day" */
struct unit_text count_text(uint64_t count);      /* "81,204" */
