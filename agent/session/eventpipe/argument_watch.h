/* argument_watch.h: tells when a process's providers may have forgotten their arguments.
 *
 * They do whenever a session that named them ends, whoever's it was. Every end writes a marker into our stream, but not
 * what it named. Giving the arguments again can itself cost events, so a provider that goes on writing is left alone.
 * A zeroed watch is ready. */
#pragma once
#include "event/needs.h"
#include "event/schema.h"

#define ARGUMENT_WATCH_PROVIDERS 16

struct argument_watch {
    uint32_t own_ends;   /* Markers still to come from sessions of ours that named none of these providers. */
    uint32_t other_ends; /* How many of the rest have come. */
    int64_t given_at;
    /* The logging provider misreads the arguments that it finds when it is created, and only its events show that it
     * has been. So after the first they are given again. */
    enum { LOGGING_UNHEARD, LOGGING_HEARD, LOGGING_TOLD_AGAIN } logging;
    int64_t first_end, last_end; /* Of others' sessions since then; 0 when there is no doubt. */

    /* The latest event of the nth provider with arguments. Only kept while there is doubt. */
    int64_t heard[ARGUMENT_WATCH_PROVIDERS];
    const struct schema *latest_type;
    size_t latest_index;
};

void argument_watch_note_marker(struct argument_watch *watch, int64_t time);
/* For each type's first event. */
void argument_watch_note_type(struct argument_watch *watch, const struct schema *type);
/* For each event while `last_end` is set. */
void argument_watch_note_event(struct argument_watch *watch, const struct needs *needs, const struct schema *type,
                               int64_t time);
/* The runtime took the arguments at this time, which mends all earlier ends. */
void argument_watch_note_given(struct argument_watch *watch, int64_t time);
/* Since when events may be missing, if a provider stays silent from now on; TIME_NEVER when there is no doubt. */
int64_t argument_watch_silent_since(struct argument_watch *watch, const struct needs *needs);
