/* other_sessions.h: other tools' sessions on the providers that we give arguments. An EventSource has one set of
 * arguments: it takes the newest session's, and drops them when any session goes. Use from the controller's thread. */
#pragma once
#include "session/etw/enabling.h"

struct shared_provider;

/* A zeroed one has seen nothing. */
struct other_sessions {
    struct shared_provider *providers;
    size_t count, capacity;
};

/* Renews each provider that another session has left since the last look. Returns the time from which events may be
 * missing for that, or TIME_NEVER. Blocks. */
int64_t other_sessions_check(struct other_sessions *others, const struct etw_profile *profile,
                             struct enabling_sessions own);
/* Adds a sentence for each provider whose arguments are another session's now. */
void other_sessions_describe(const struct other_sessions *others, const struct etw_profile *profile,
                             struct string_list *sentences);
void other_sessions_free(struct other_sessions *others);
