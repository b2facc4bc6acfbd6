/* file_switch.h: the part of a recording that moves its session on to the next file. Any thread may do that, so a
 * firing is pinned at once, whatever the controller's thread is busy with. The recording takes in later what was done.
 */
#pragma once
#include "event/coverage.h"
#include "session/etw/logger.h"
#include <stdatomic.h>

/* How the session was at one moment. */
struct sighting {
    int64_t time;
    bool has_state;
    struct logger_state state;
    char *new_file; /* That it has just moved to, or that its memory has just been flushed to; else NULL. */
};

struct file_switch {
    const char *folder;
    enum session_kind kind;
    _Atomic uint32_t number; /* Of the segment being written. It may be read without the lock. */

    SRWLOCK lock; /* Guards the rest, and is held across every call that changes the session. */
    struct logger_spec spec;
    bool is_running;
    bool may_switch_late;       /* Windows has not answered a switch, and may yet carry it out. */
    struct sighting *sightings; /* Oldest first. The recording takes them, and their paths. */
    size_t sighting_count, sighting_capacity;
};

/* Closes the segment being written, and goes on recording. It takes the lock, and blocks. */
bool file_switch_now(struct file_switch *file_switch, struct error *err);
/* Adds a sighting, with the lock held. It blocks, and fails with CAUSE_MISSING when the session has stopped. */
bool file_switch_look(struct file_switch *file_switch, struct error *err);
void file_switch_free(struct file_switch *file_switch);
