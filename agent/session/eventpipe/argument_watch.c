#include "session/eventpipe/argument_watch.h"
#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "event/provider_arguments.h"

/* The marker comes before the session's rundown, and the forgetting after it. */
#define LONGEST_RUNDOWN (30 * SECOND)

void argument_watch_note_marker(struct argument_watch *watch, int64_t time)
{
    if (watch->own_ends) {
        watch->own_ends--;
        return;
    }
    watch->other_ends++;
    if (time < watch->given_at)
        return;
    if (!watch->last_end)
        watch->first_end = time;
    watch->last_end = GREATER(watch->last_end, time);
    watch->latest_type = NULL;
}

void argument_watch_note_type(struct argument_watch *watch, const struct schema *type)
{
    if (watch->logging == LOGGING_UNHEARD && text_same(type->provider, LOGGING_PROVIDER))
        watch->logging = LOGGING_HEARD;
}

/* Meters keep theirs for as long as one of their sessions lasts. */
static bool forgets(const struct provider_need *provider)
{
    return provider->arguments && !text_same(provider->name, METERS_PROVIDER);
}

static size_t index_of(const struct needs *needs, const char *provider)
{
    size_t index = 0;
    for (size_t i = 0; i < needs->provider_count; i++) {
        if (forgets(&needs->providers[i]) && text_same(needs->providers[i].name, provider))
            return index;
        index += forgets(&needs->providers[i]);
    }
    return ARGUMENT_WATCH_PROVIDERS;
}

void argument_watch_note_event(struct argument_watch *watch, const struct needs *needs, const struct schema *type,
                               int64_t time)
{
    if (type != watch->latest_type)
        watch->latest_index = index_of(needs, type->provider);
    watch->latest_type = type;
    if (watch->latest_index < ARGUMENT_WATCH_PROVIDERS)
        watch->heard[watch->latest_index] = GREATER(watch->heard[watch->latest_index], time);
}

void argument_watch_note_given(struct argument_watch *watch, int64_t time)
{
    watch->given_at = GREATER(watch->given_at, time);
    if (watch->last_end < watch->given_at)
        watch->last_end = 0;
    watch->first_end = GREATER(watch->first_end, watch->given_at);
}

int64_t argument_watch_silent_since(struct argument_watch *watch, const struct needs *needs)
{
    int64_t since = TIME_NEVER;
    for (size_t i = 0, index = 0; watch->last_end && i < needs->provider_count; i++) {
        if (!forgets(&needs->providers[i]))
            continue;
        int64_t heard = index < ARGUMENT_WATCH_PROVIDERS ? watch->heard[index++] : 0;
        since = LESSER(since, GREATER(heard, watch->first_end));
    }
    if (since - LONGEST_RUNDOWN <= watch->last_end)
        return since;
    watch->last_end = 0;
    return TIME_NEVER;
}
