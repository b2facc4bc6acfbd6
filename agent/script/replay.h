/* replay.h: runs scripts over saved events, in event time and with nothing dropped. */
#pragma once
#include "script/source.h"
#include "snapshot/input.h"
#include "snapshot/rule_limits.h"

struct replay_request {
    const struct settings *settings; /* Its targets, with `pids`, choose the processes. */
    const struct string_list *params;
    const uint32_t *pids;
    size_t pid_count;
    bool wants_explanation;
    void *context;
    /* In time order. */
    void (*fired)(void *context, const struct firing *firing, enum limit_verdict verdict);
};

struct replay_outcome {
    uint64_t events;
    bool has_target_events; /* Some event came from a chosen process. */
    bool has_faults;        /* A script failed, as has been logged. */
    json_t *explanation;    /* As script_explain gives, for all scripts; or NULL. */
};

struct replay;

/* Loads the scripts. The request outlives the replay. */
bool replay_open(const struct replay_request *request, const struct script_sources *sources, struct replay **out,
                 struct error *err);
/* Time begins at the last flightrec/started event, else at the first event; it ends at a snapshot's end, else at the
 * last event. Call it once. On failure too, the caller frees what *out holds. */
bool replay_run(struct replay *replay, struct input *input, struct replay_outcome *out, struct error *err);
void replay_close(struct replay *replay); /* Accepts NULL. */
