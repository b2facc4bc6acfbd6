#include "session/etw/other_sessions.h"

#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "event/provider_arguments.h"
#include "os/clock.h"

#include <stdlib.h>

struct shared_provider {
    struct guid guid;
    struct provider_hosts seen; /* Its sessions are the others' only. */
    int64_t seen_at;
    int64_t overruled_since; /* TIME_NEVER while the arguments are ours. */
};

/* Meters keep each session's arguments for as long as one of them lasts. */
static bool can_be_overruled(const struct etw_provider *provider)
{
    return provider && provider->arguments_size && !text_same(provider->name, METERS_PROVIDER);
}

static void find_others(const struct guid *provider, struct enabling_sessions own, struct provider_hosts *out)
{
    provider_find_hosts(provider, out);
    size_t count = 0;
    for (size_t i = 0; i < out->session_count; i++)
        if (out->sessions[i].number != session_number(own.user) && out->sessions[i].number != session_number(own.tap))
            out->sessions[count++] = out->sessions[i];
    out->session_count = count;
}

static bool has_session_beyond(const struct provider_hosts *these, const struct provider_hosts *those)
{
    for (size_t i = 0; i < these->session_count; i++)
        if (!provider_hosts_have_session(those, these->sessions[i].number))
            return true;
    return false;
}

static struct shared_provider *find(struct other_sessions *others, const struct guid *guid)
{
    for (size_t i = 0; i < others->count; i++)
        if (guid_equal(&others->providers[i].guid, guid))
            return &others->providers[i];
    return NULL;
}

static int64_t check(struct other_sessions *others, const struct etw_profile *profile,
                     const struct etw_provider *provider, struct enabling_sessions own)
{
    struct shared_provider now = {provider->identity.guid, .seen_at = clock_now(), .overruled_since = TIME_NEVER};
    struct shared_provider *known = find(others, &now.guid);
    find_others(&now.guid, own, &now.seen);
    if (!known && now.seen.is_known && ARRAY_RESERVE(others->providers, others->capacity, others->count + 1))
        others->providers[others->count++] = now;
    if (!known || !now.seen.is_known)
        return TIME_NEVER;
    bool has_left = has_session_beyond(&known->seen, &now.seen);
    if (has_left || has_session_beyond(&now.seen, &known->seen))
        known->overruled_since = LESSER(known->overruled_since, known->seen_at);
    int64_t since = known->overruled_since;
    if (has_left && !provider_renew(profile, provider, own))
        return TIME_NEVER; /* The next look tries again. */
    *known = now;
    known->overruled_since = has_left ? TIME_NEVER : since;
    return has_left ? since : TIME_NEVER;
}

int64_t other_sessions_check(struct other_sessions *others, const struct etw_profile *profile,
                             struct enabling_sessions own)
{
    for (size_t i = others->count; i-- > 0;)
        if (!can_be_overruled(profile_find_provider(profile, &others->providers[i].guid)))
            others->providers[i] = others->providers[--others->count];
    int64_t earliest = TIME_NEVER;
    for (const struct etw_provider *each = profile->providers; each < profile->providers + profile->provider_count;
         each++) {
        int64_t since = can_be_overruled(each) ? check(others, profile, each, own) : TIME_NEVER;
        earliest = LESSER(earliest, since);
    }
    return earliest;
}

void other_sessions_describe(const struct other_sessions *others, const struct etw_profile *profile,
                             struct string_list *sentences)
{
    for (size_t i = 0; i < others->count; i++) {
        const struct etw_provider *provider = profile_find_provider(profile, &others->providers[i].guid);
        if (provider && others->providers[i].overruled_since != TIME_NEVER)
            string_list_addf(sentences,
                             "Another ETW session has enabled %s since %s, so its events may be missing until that one "
                             "stops; `flightrec sessions` lists them.",
                             provider->name, timestamp_text(others->providers[i].overruled_since).text);
    }
}

void other_sessions_free(struct other_sessions *others)
{
    free(others->providers);
}
