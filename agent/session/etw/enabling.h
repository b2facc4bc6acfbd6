/* enabling.h: telling providers what to write. Each call blocks until its providers answer or its timeout passes.
 *
 * An EventSource takes new arguments, and since .NET Core new keywords, only from a session that has just come. It
 * drops its arguments when any session goes. To "renew" it is to let one of ours go and come again. */
#pragma once
#include "session/etw/profile.h"

/* The sessions to act on; 0 for one that is to be left alone. */
struct enabling_sessions {
    TRACEHANDLE user, tap;
};

/* What became of it. A zeroed one is ready to be filled. */
struct enabling_outcome {
    struct string_list late;   /* Providers that answered late. */
    struct error failure;      /* The first. */
    struct error unpublished;  /* Processes that start later will not get their arguments. */
    bool has_tap_gap, has_gap; /* A renewal may have cost events: the rules alone, or the recording too. */
};

/* Enables the profile's providers and asks them for their state. Given the profile that was in force `before`, it
 * touches only those that differ, and disables those that have gone. It goes on past a failure. */
bool providers_enable(const struct etw_profile *profile, const struct etw_profile *before,
                      struct enabling_sessions sessions, struct enabling_outcome *outcome);
/* False when it failed. */
bool provider_renew(const struct etw_profile *profile, const struct etw_provider *provider,
                    struct enabling_sessions sessions);

/* Makes every EventSource write its manifest again, and other providers their state. Failures become warnings. */
void providers_request_state(const struct etw_profile *profile, TRACEHANDLE user, struct string_list *warnings);

/* What is left until a deadline, as a timeout for EnableTraceEx2, for which 0 would mean not to wait. */
ULONG enabling_timeout(int64_t deadline);
