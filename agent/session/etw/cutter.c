#include "session/etw/cutter.h"

#include "base/array.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "session/etw/history.h"
#include <stdlib.h>

static bool is_in_memory(const struct cutter *cutter)
{
    return cutter->spec.mode & EVENT_TRACE_BUFFERING_MODE;
}

static char *next_path(const struct cutter *cutter)
{
    return etw_history_open_path(cutter->folder, cutter->kind, cutter->number + !is_in_memory(cutter));
}

/* Made before Windows is asked, so that what it then does is never forgotten. */
static bool make_room(struct cutter *cutter, struct error *err)
{
    return ARRAY_RESERVE(cutter->sightings, cutter->sighting_capacity, cutter->sighting_count + 1) ||
           error_no_memory(err);
}

static void note(struct cutter *cutter, struct sighting *sighting)
{
    sighting->time = clock_now();
    cutter->sightings[cutter->sighting_count++] = *sighting;
    if (sighting->new_file) {
        cutter->number++;
        cutter->may_switch_late = false;
    }
}

static bool is_writing(const struct logger_state *state, const char *path)
{
    return text_same(path_name(state->file), path_name(path));
}

bool cutter_look(struct cutter *cutter, struct error *err)
{
    struct sighting sighting = {.has_state = true};
    if (!make_room(cutter, err) || !logger_query(cutter->spec.name, &sighting.state, err))
        return false;
    char *awaited = cutter->may_switch_late ? next_path(cutter) : NULL;
    if (awaited && is_writing(&sighting.state, awaited))
        sighting.new_file = awaited;
    else
        free(awaited);
    note(cutter, &sighting);
    return true;
}

/* It must not flush first: the switch does that itself, and a flush just before it can lose events. */
static bool switch_file(struct cutter *cutter, const char *path, struct sighting *sighting, struct error *err)
{
    bool was_accepted = logger_update(cutter->spec.name, cutter->spec.flags, path, err);
    cutter->may_switch_late |= !was_accepted && err->cause == CAUSE_TIMEOUT;
    sighting->has_state = logger_query(cutter->spec.name, &sighting->state, NULL);
    if (sighting->has_state ? is_writing(&sighting->state, path) : was_accepted)
        return true;
    return was_accepted &&
           error_set(err, CAUSE_FAILED, "the ETW session %s did not move to a new file", cutter->spec.name);
}

static bool cut(struct cutter *cutter, struct error *err)
{
    if (!cutter->is_running)
        return error_set(err, CAUSE_MISSING, "the ETW session %s is not running", cutter->spec.name);
    /* The counts so far belong to the old file, and a new one may start them again. */
    if ((!cutter_look(cutter, err) && err->cause == CAUSE_MISSING) || !make_room(cutter, err))
        return false;
    char *path = next_path(cutter);
    if (!path)
        return error_no_memory(err);
    struct sighting sighting = {.new_file = path};
    if (is_in_memory(cutter) ? logger_flush(cutter->spec.name, path, err) : switch_file(cutter, path, &sighting, err)) {
        note(cutter, &sighting);
        return true;
    }
    /* Windows may have the file open while it has not answered. */
    if (err->cause != CAUSE_TIMEOUT)
        path_remove(path, NULL);
    free(path);
    return false;
}

bool cutter_cut(struct cutter *cutter, struct error *err)
{
    struct error failure = {0};
    AcquireSRWLockExclusive(&cutter->lock);
    bool is_cut = cut(cutter, &failure);
    ReleaseSRWLockExclusive(&cutter->lock);
    return is_cut || error_set(err, failure.cause, "%s", failure.message);
}

void cutter_free(struct cutter *cutter)
{
    while (cutter->sighting_count)
        free(cutter->sightings[--cutter->sighting_count].new_file);
    free(cutter->sightings);
    cutter->sightings = NULL;
    cutter->sighting_capacity = 0;
}
