#include "session/eventpipe/requests.h"
#include "base/array.h"
#include "base/text.h"
#include "event/provider_arguments.h"
#include "format/clr/layouts.h"
#include "os/linux/procfs.h"
#include "session/eventpipe/link.h"
#include <stdlib.h>
#include <xxhash.h>

#define MOST_MEMORY (128 * MEGABYTE)
#define SHARE_OF_LIMIT 16
#define SHARE_OF_HEADROOM 4
#define MOST_RUNDOWN_MEMORY (64 * MEGABYTE)
/* Enough for a report of 1,000 time series, or the stacks of 4,000 threads. */
#define MOST_SMALL_MEMORY (4 * MEGABYTE)
#define MOST_HEAP_MEMORY (1024 * MEGABYTE)
#define MOST_GRAPH_MEMORY (256 * MEGABYTE)
#define THREADING_KEYWORD UINT64_C(0x10000)
#define CAUSES_KEYWORDS UINT64_C(0x4000000C001) /* No event has one of these and the one above. */
/* A process whose limit cannot be read is taken to be in a small container, and to use most of it. */
#define HIDDEN_HEADROOM (64 * MEGABYTE)
#define LOADER_AND_JIT_KEYWORDS 0x18

/* Before 1.45, libuv's free memory leaves out the file cache, which on a server is most of what can be had. */
static uint64_t available_memory(void)
{
    static const char key[] = "MemAvailable:";
    struct buffer text = {0};
    procfs_read_up_to("/proc/meminfo", KILOBYTE, &text, NULL);
    const char *line = strstr(buffer_text(&text), key);
    uint64_t bytes = line ? strtoull(line + strlen(key), NULL, 10) * KILOBYTE : UINT64_MAX;
    buffer_free(&text);
    return bytes;
}

uint64_t request_headroom(const struct cgroup *group)
{
    uint64_t in_group = group->is_hidden ? HIDDEN_HEADROOM : cgroup_memory(group).headroom,
             in_machine = available_memory();
    return LESSER(in_group, in_machine);
}

uint64_t request_heap_graph_memory(const struct cgroup *group)
{
    return LESSER(request_headroom(group) / SHARE_OF_HEADROOM, MOST_GRAPH_MEMORY);
}

/* The buffers are the application's own memory: they count against its limit, and can get it killed. */
static uint64_t affordable_memory(const struct cgroup *group)
{
    uint64_t limit = cgroup_memory(group).limit, total = uv_get_total_memory(), headroom = request_headroom(group);
    return LESSER(LESSER(limit, total) / SHARE_OF_LIMIT, headroom / SHARE_OF_HEADROOM);
}

uint64_t request_memory(const struct settings *settings, const struct cgroup *group)
{
    return settings->user.memory ? settings->user.memory : LESSER(affordable_memory(group), MOST_MEMORY);
}

/* One with arguments stays with the other events, whose session alone gives arguments again when it is replaced. */
static enum purpose wished_purpose(const struct needs *needs, const struct provider_need *provider)
{
    if (text_same(provider->name, METERS_PROVIDER))
        return PURPOSE_METERS;
    bool is_alike_for_all = needs->user_stacks || needs->refuses_stacks;
    return provider->wants_stacks && !provider->arguments && !is_alike_for_all ? PURPOSE_STACKS : PURPOSE_EVENTS;
}

static bool is_wished(const struct needs *needs, enum purpose purpose)
{
    for (size_t i = 0; i < needs->provider_count; i++)
        if (wished_purpose(needs, &needs->providers[i]) == purpose)
            return true;
    return false;
}

/* Where all want stacks, one session is enough. */
static enum purpose purpose_of(const struct needs *needs, const struct provider_need *provider)
{
    enum purpose wished = wished_purpose(needs, provider);
    return wished == PURPOSE_STACKS && !is_wished(needs, PURPOSE_EVENTS) ? PURPOSE_EVENTS : wished;
}

bool request_is_tapped(const struct needs *needs, enum purpose purpose)
{
    for (size_t i = 0; i < needs->provider_count; i++)
        if (needs->providers[i].tapped && purpose_of(needs, &needs->providers[i]) == purpose)
            return true;
    return false;
}

bool request_has_stacks(const struct needs *needs)
{
    return needs->user_stacks || is_wished(needs, PURPOSE_STACKS);
}

bool request_wants_method_names(const struct needs *needs)
{
    return request_has_stacks(needs) || session_needs_samples(needs);
}

/* The thread pool tells each time that a worker runs out of work, which can be after every request. No stack of its
 * events is of use, so they go with the other events where those have a session without stacks. */
static uint64_t keywords_without_stacks(const struct needs *needs, const struct provider_need *provider)
{
    bool is_divided = text_same(provider->name, CLR_PROVIDER) && purpose_of(needs, provider) == PURPOSE_STACKS;
    uint64_t others = provider->keywords & ~THREADING_KEYWORD;
    return is_divided && others && !(others & ~CAUSES_KEYWORDS) ? provider->keywords & THREADING_KEYWORD : 0;
}

static bool is_anchored(const struct needs *needs, const struct provider_need *provider, enum purpose purpose)
{
    return provider->arguments && purpose_of(needs, provider) == PURPOSE_EVENTS &&
           (purpose == PURPOSE_ANCHOR ||
            (purpose == PURPOSE_LOGGING_ANCHOR && text_same(provider->name, LOGGING_PROVIDER)));
}

static size_t choose_providers(const struct needs *needs, enum purpose purpose, struct provider_need *out)
{
    static char runtime[] = CLR_PROVIDER, sampler[] = SAMPLER_PROVIDER;
    size_t count = 0;
    for (const struct provider_need *each = needs->providers; each < needs->providers + needs->provider_count; each++) {
        uint64_t moved = keywords_without_stacks(needs, each);
        if (purpose_of(needs, each) == purpose) {
            out[count] = *each;
            out[count++].keywords &= ~moved;
        } else if (purpose == PURPOSE_EVENTS && moved) {
            out[count++] = (struct provider_need){.name = each->name, .keywords = moved, .level = 4};
        } else if (is_anchored(needs, each, purpose)) {
            out[count++] = (struct provider_need){.name = each->name, .level = 1, .arguments = each->arguments};
        }
    }

    if (purpose == PURPOSE_METHODS && request_wants_method_names(needs))
        out[count++] = (struct provider_need){.name = runtime, .keywords = LOADER_AND_JIT_KEYWORDS, .level = 5};
    else if (purpose == PURPOSE_TYPE_NAMES)
        out[count++] = (struct provider_need){.name = runtime, .keywords = LOADER_AND_JIT_KEYWORDS, .level = 1};
    else if (purpose == PURPOSE_HEAP)
        out[count++] = (struct provider_need){.name = runtime, .keywords = HEAP_WALK_KEYWORDS, .level = 5};
    else if (purpose == PURPOSE_THREAD_STACKS)
        out[count++] = (struct provider_need){.name = sampler, .level = 4};
    else if (purpose == PURPOSE_RUNDOWN || purpose == PURPOSE_BARRIER || (purpose == PURPOSE_EVENTS && count == 0))
        out[count++] = *link_idle_request().providers;
    return count;
}

static uint64_t memory_for(const struct session_plan *plan, enum purpose purpose, const struct cgroup *group)
{
    bool is_divided = is_wished(plan->needs, PURPOSE_EVENTS) && is_wished(plan->needs, PURPOSE_STACKS);
    switch (purpose) {
    case PURPOSE_EVENTS:
    case PURPOSE_STACKS:
        return request_memory(plan->settings, group) / (is_divided ? 2 : 1);
    case PURPOSE_METHODS:
    case PURPOSE_RUNDOWN:
        return LESSER(affordable_memory(group), MOST_RUNDOWN_MEMORY);
    case PURPOSE_HEAP:
        return LESSER(request_headroom(group) / 2, MOST_HEAP_MEMORY);
    case PURPOSE_METERS:
    case PURPOSE_THREAD_STACKS:
        return LESSER(affordable_memory(group), MOST_SMALL_MEMORY);
    default:
        return 0;
    }
}

bool request_make(const struct session_plan *plan, enum purpose purpose, const struct cgroup *group,
                  struct session_request *out)
{
    const struct needs *needs = plan->needs;
    struct provider_need *providers = calloc(needs->provider_count + 1, sizeof *providers);
    uint64_t megabytes = group ? memory_for(plan, purpose, group) / MEGABYTE : 0;
    *out = (struct session_request){
        .providers = providers,
        .provider_count = providers ? choose_providers(needs, purpose, providers) : 0,
        .megabytes = (uint32_t)GREATER(1, LESSER(megabytes, UINT32_MAX)),
        .stacks = purpose == PURPOSE_EVENTS
                      ? needs->user_stacks || (!is_wished(needs, PURPOSE_EVENTS) && is_wished(needs, PURPOSE_STACKS))
                      : purpose == PURPOSE_STACKS || purpose == PURPOSE_THREAD_STACKS,
        .rundown = purpose == PURPOSE_METHODS || purpose == PURPOSE_RUNDOWN,
    };
    return providers != NULL;
}

bool request_hash(const struct session_plan *plan, enum purpose purpose, uint64_t *out, struct error *err)
{
    struct session_request request;
    struct buffer message = {0};
    bool ok = request_make(plan, purpose, NULL, &request)
                  ? protocol_write_start(&message, PROTOCOL_COLLECT_TRACING_4, &request, err)
                  : error_no_memory(err);
    *out = ok && request.provider_count ? XXH3_64bits(message.data, message.size) : 0;
    buffer_free(&message);
    free(request.providers);
    return ok;
}

bool requests_check(const struct session_plan *plan, struct error *err)
{
    uint64_t hash;
    for (enum purpose purpose = 0; purpose < RECORDING_PURPOSE_COUNT; purpose++)
        if (!request_hash(plan, purpose, &hash, err))
            return false;
    return true;
}
