#include "session/etw/file_switch.h"

#include "base/array.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "session/etw/history.h"
#include <stdlib.h>

static bool is_in_memory(const struct file_switch *file_switch)
{
    return file_switch->spec.mode & EVENT_TRACE_BUFFERING_MODE;
}

static char *next_path(const struct file_switch *file_switch)
{
    return etw_history_open_path(file_switch->folder, file_switch->kind,
                                 file_switch->number + !is_in_memory(file_switch));
}

/* Made before Windows is asked, so that what it then does is never forgotten. */
static bool make_room(struct file_switch *file_switch, struct error *err)
{
    return ARRAY_RESERVE(file_switch->sightings, file_switch->sighting_capacity, file_switch->sighting_count + 1) ||
           error_no_memory(err);
}

static void note(struct file_switch *file_switch, struct sighting *sighting)
{
    sighting->time = clock_now();
    file_switch->sightings[file_switch->sighting_count++] = *sighting;
    if (sighting->new_file) {
        file_switch->number++;
        file_switch->may_switch_late = false;
    }
}

static bool is_writing(const struct logger_state *state, const char *path)
{
    return text_same(path_name(state->file), path_name(path));
}

bool file_switch_look(struct file_switch *file_switch, struct error *err)
{
    struct sighting sighting = {.has_state = true};
    if (!make_room(file_switch, err) || !logger_query(file_switch->spec.name, &sighting.state, err))
        return false;
    char *awaited = file_switch->may_switch_late ? next_path(file_switch) : NULL;
    if (awaited && is_writing(&sighting.state, awaited))
        sighting.new_file = awaited;
    else
        free(awaited);
    note(file_switch, &sighting);
    return true;
}

/* It must not flush first: the switch does that itself, and a flush just before it can lose events. */
static bool switch_file(struct file_switch *file_switch, const char *path, struct sighting *sighting, struct error *err)
{
    bool was_accepted = logger_update(file_switch->spec.name, file_switch->spec.flags, path, err);
    file_switch->may_switch_late |= !was_accepted && err->cause == CAUSE_TIMEOUT;
    sighting->has_state = logger_query(file_switch->spec.name, &sighting->state, NULL);
    if (sighting->has_state ? is_writing(&sighting->state, path) : was_accepted)
        return true;
    return was_accepted &&
           error_set(err, CAUSE_FAILED, "the ETW session %s did not move to a new file", file_switch->spec.name);
}

static bool cut(struct file_switch *file_switch, struct error *err)
{
    if (!file_switch->is_running)
        return error_set(err, CAUSE_MISSING, "the ETW session %s is not running", file_switch->spec.name);
    /* The counts so far belong to the old file, and a new one may start them again. */
    if ((!file_switch_look(file_switch, err) && err->cause == CAUSE_MISSING) || !make_room(file_switch, err))
        return false;
    char *path = next_path(file_switch);
    if (!path)
        return error_no_memory(err);
    struct sighting sighting = {.new_file = path};
    if (is_in_memory(file_switch) ? logger_flush(file_switch->spec.name, path, err)
                                  : switch_file(file_switch, path, &sighting, err)) {
        note(file_switch, &sighting);
        return true;
    }
    /* Windows may have the file open while it has not answered. */
    if (err->cause != CAUSE_TIMEOUT)
        path_remove(path, NULL);
    free(path);
    return false;
}

bool file_switch_now(struct file_switch *file_switch, struct error *err)
{
    struct error failure = {0};
    AcquireSRWLockExclusive(&file_switch->lock);
    bool is_cut = cut(file_switch, &failure);
    ReleaseSRWLockExclusive(&file_switch->lock);
    return is_cut || error_set(err, failure.cause, "%s", failure.message);
}

void file_switch_free(struct file_switch *file_switch)
{
    while (file_switch->sighting_count)
        free(file_switch->sightings[--file_switch->sighting_count].new_file);
    free(file_switch->sightings);
    file_switch->sightings = NULL;
    file_switch->sighting_capacity = 0;
}
