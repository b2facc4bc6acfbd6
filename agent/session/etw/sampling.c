#include "session/etw/sampling.h"

#include "base/text.h"
#include "os/file.h"
#include "session/etw/bounded_call.h"

#include <stdlib.h>

#define NOTE_FILE "sampling"

struct note {
    ULONG original, own;
};

static ULONG run_query(void *interval)
{
    ULONG size;
    return etw_api()->query_information(0, TraceSampledProfileIntervalInfo, interval, sizeof(TRACE_PROFILE_INTERVAL),
                                        &size);
}

static ULONG run_set(void *interval)
{
    return etw_api()->set_information(0, TraceSampledProfileIntervalInfo, interval, sizeof(TRACE_PROFILE_INTERVAL));
}

ULONG sampling_interval(void)
{
    TRACE_PROFILE_INTERVAL timer = {0};
    struct bounded_call call = {"asking for", "the rate of CPU samples", .run = run_query};
    return bounded_call_make(call, &timer, sizeof timer) == ERROR_SUCCESS ? timer.Interval : 0;
}

static bool set_interval(ULONG interval, struct error *err)
{
    TRACE_PROFILE_INTERVAL timer = {.Interval = interval};
    struct bounded_call call = {"setting", "the rate of CPU samples", .run = run_set};
    ULONG code = bounded_call_make(call, &timer, sizeof timer);
    return code == ERROR_SUCCESS || error_from_call(err, code, call.doing, call.subject);
}

static bool read_note(const char *path, struct note *out)
{
    struct buffer bytes = {0};
    bool is_there = file_read_whole(path, sizeof *out, &bytes, NULL) && bytes.size == sizeof *out;
    if (is_there)
        memcpy(out, bytes.data, sizeof *out);
    buffer_free(&bytes);
    return is_there;
}

void sampling_put_back(const char *folder)
{
    char *path = path_join(folder, NOTE_FILE);
    struct note note;
    if (path && read_note(path, &note) && (sampling_interval() != note.own || set_interval(note.original, NULL)))
        path_remove(path, NULL);
    free(path);
}

/* The note comes first, so that no kill leaves a rate that nobody puts back. Windows may round the interval. */
static bool change(struct sampling *sampling, const char *path, ULONG current, ULONG wanted, struct error *err)
{
    struct note note = {.original = current};
    read_note(path, &note);
    note.own = wanted;
    if (!file_replace_whole(path, &note, sizeof note, err) || !set_interval(wanted, err))
        return false;
    sampling->asked = wanted;
    sampling->granted = note.own = sampling_interval();
    return note.own == wanted || file_replace_whole(path, &note, sizeof note, err);
}

struct search {
    const struct etw_profile *profile;
    bool has_found;
};

static void look_for_sampler(void *context, const struct logger_state *state)
{
    struct search *search = context;
    const struct logger_spec *own = search->profile->loggers, *other = &state->granted;
    search->has_found |= other->mode & EVENT_TRACE_SYSTEM_LOGGER_MODE && other->flags & EVENT_TRACE_FLAG_PROFILE &&
                         !text_same(other->name, own[ROLE_KERNEL].name) && !text_same(other->name, own[ROLE_TAP].name);
}

void sampling_keep(struct sampling *sampling, const struct etw_profile *profile, const char *folder)
{
    if (!profile->sample_rate) {
        if (sampling->asked)
            sampling_put_back(folder);
        *sampling = (struct sampling){0};
        return;
    }
    ULONG current = sampling_interval(), wanted = SAMPLING_TICKS_A_SECOND / profile->sample_rate;
    sampling->failure.cause = CAUSE_NONE;
    sampling->is_shared = false;
    if (current == (sampling->asked == wanted ? sampling->granted : wanted))
        return;
    struct search search = {.profile = profile};
    logger_each(look_for_sampler, &search, NULL);
    sampling->is_shared = search.has_found;
    char *path = path_join(folder, NOTE_FILE);
    if (!path)
        error_no_memory(&sampling->failure);
    else if (!current)
        error_set(&sampling->failure, CAUSE_FAILED, "Windows does not say what it is, so it could not be put back");
    else if (!sampling->is_shared)
        change(sampling, path, current, wanted, &sampling->failure);
    free(path);
}
