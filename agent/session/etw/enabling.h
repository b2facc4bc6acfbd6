/* enabling.h: telling providers what to write. Each call blocks until its providers answer or its timeout passes. */
#pragma once
#include "session/etw/profile.h"

/* The sessions to act on; 0 for one that is to be left alone. */
struct enabling_sessions {
    TRACEHANDLE user, tap;
};

/* Enables the profile's providers and asks them for their state. Given the profile that was in force `before`, it
 * touches only those that differ, and disables those that have gone. Providers that answer late go to `late`.
 * It goes on past a failure, and reports the first. */
bool providers_enable(const struct etw_profile *profile, const struct etw_profile *before,
                      struct enabling_sessions sessions, struct string_list *late, struct error *err);

/* Makes every EventSource write its manifest again, and other providers their state. Failures become warnings. */
void providers_request_state(const struct etw_profile *profile, TRACEHANDLE user, struct string_list *warnings);

/* What is left until a deadline, as a timeout for EnableTraceEx2, for which 0 would mean not to wait. */
ULONG enabling_timeout(int64_t deadline);
