/* incident_scope.h: the symptom that the analysers explained. The page keeps what belongs to it before all else. */
#pragma once
#include "analysis/walker.h"

struct incident_scope {
    int64_t from, to; /* The symptom; where that is brief or absent, what led up to it. */
    int64_t began;    /* The symptom's own time. */
    uint32_t pid;
    uint64_t request; /* 0 until a walk has met it. */
};

struct incident_scope incident_scope_of(const struct walker *walker, const json_t *summary);
/* Takes what a walk derives, and so finds the request. */
void incident_scope_learn(struct incident_scope *incident, const struct event *event, uint64_t request);
/* Whether a time is in it, or close. */
bool incident_scope_is_near(const struct incident_scope *incident, int64_t time);
/* A request's id, short enough for JavaScript's numbers. 0 stays 0. */
json_int_t request_number(uint64_t request);
