/* clock.h: event time. It is the monotonic clock plus one offset, taken at first use, so it reads as
 * nanoseconds since 1970 while setting the wall clock changes no duration. */
#pragma once
#include <stdint.h>

int64_t clock_now(void);
/* Event time minus the monotonic clock (CLOCK_MONOTONIC on Linux, QPC on Windows) in nanoseconds. */
int64_t clock_offset(void);
/* The monotonic clock itself. Each platform supplies this one. */
int64_t clock_monotonic(void);
/* The wall clock as it is set now. */
int64_t clock_wall(void);
/* For uv_timer_start: whole milliseconds from now until `time`, rounded up; 0 if it has passed. */
uint64_t clock_milliseconds_until(int64_t time);
/* For a timer that comes every `period` milliseconds: about that long, so that such timers come due together. Waking is
 * most of what an idle agent costs. */
uint64_t clock_milliseconds_to_beat(uint64_t period);
