/* counter_watch.h: whether the counters that rules read do arrive from a process, and what to do when not.
 *
 * A process has one metrics session for its Meters. Tools can share it if all ask for the same interval and limits,
 * and it ends when as many have left as have come under different client ids. A zeroed watch is ready. */
#pragma once
#include "base/id_map.h"
#include "event/event.h"
#include "event/needs.h"

struct traced_process;

struct counter_watch {
    struct id_map counters; /* Those that it has shown, by the hash of "PROVIDER/NAME". */
    int64_t asked_at;       /* When the wanted ones last changed. */

    char *session_id, *client_id;  /* Of our latest request for Meters. */
    char *holder;                  /* The id of another's session, which cannot be shared; or NULL. */
    struct string_list spellings;  /* "METER\NAME" for the wanted instruments whose capitals a rule has wrong. */
    bool must_join;                /* Ask for no interval or limits, but take those in force. */
    bool has_joined;               /* The latest request did so. */
    bool must_ask_again;           /* Our session is of no use as it is. */
    int64_t reported_at, interval; /* Of the latest report to our session; 0 before the first. */
};

/* Whether counter_watch_note takes events of this type. */
bool counter_watch_takes(const struct schema *type);
void counter_watch_note(struct traced_process *process, const struct event *event);

/* For each new session on Meters: the plan's arguments, made to fit this process. NULL when out of memory. */
char *counter_watch_begin_meters(struct traced_process *process, const char *arguments);
/* When to end that session and ask again, unless a report comes first. */
int64_t counter_watch_restart_time(const struct counter_watch *watch);

/* Whether the process has the counter of a rule's "counter/PROVIDER/NAME". */
bool counter_watch_has(const struct counter_watch *watch, const char *metric);
/* Adds what is wrong with it. `is_elsewhere` if another process has it, so that lacking it is no fault. */
void counter_watch_explain(const struct traced_process *process, const struct metric_need *metric, bool is_elsewhere,
                           struct string_list *problems, struct string_list *notes);
void counter_watch_free(struct counter_watch *watch); /* Leaves it zeroed. */
