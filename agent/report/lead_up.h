/* lead_up.h: the last few events before the firing. Zeroed, it is empty. */
#pragma once
#include "analysis/walker.h"

#define LEAD_UP_EVENTS 10

struct kept_event {
    struct event event;
    struct buffer payload;
    uint64_t number;
};

enum lead_up_verdict { VERDICT_NONE, VERDICT_ROUTINE, VERDICT_TELLING };

struct lead_up {
    enum lead_up_verdict verdicts[MAX_EVENT_TYPES];
    struct kept_event rings[SESSION_KIND_COUNT][LEAD_UP_EVENTS];
    uint64_t counts[SESSION_KIND_COUNT];
};

void lead_up_offer(struct lead_up *lead_up, const struct walker *walker, const struct event *event,
                   const struct event_type *type);
/* [{"time", "session", "name", "pid", "tid", "process", "text"}], oldest first. */
json_t *lead_up_describe(const struct lead_up *lead_up, const struct walker *walker);
void lead_up_free(struct lead_up *lead_up);
