#include "session/eventpipe/census.h"
#include "base/array.h"
#include "session/eventpipe/endpoint.h"
#include "session/eventpipe/peek.h"

static void examine(void *context, uint32_t pid)
{
    struct census *census = context;
    struct dotnet_process process = {0};
    if (!peek_has_threads(pid) || !process_describe(pid, &process.info))
        return;
    struct endpoint endpoint;
    bool has_socket = endpoint_find(&process.info, &endpoint, &process.obstacle);
    endpoint_close(&endpoint);
    if (!peek_hosts_runtime(pid, process.version, sizeof process.version) && !has_socket) {
        census->unreadable += process.obstacle.cause == CAUSE_DENIED;
        return;
    }
    process.is_in_container = endpoint.has_own_pids;
    process.sessions = peek_count_sessions(pid);
    if (ARRAY_RESERVE(census->processes, census->capacity, census->count + 1))
        census->processes[census->count++] = process;
    else
        census->failed = true;
}

bool census_take(struct census *out, struct error *err)
{
    *out = (struct census){0};
    return process_each(examine, out, err) && (!out->failed || error_no_memory(err));
}
