#include "session/eventpipe/process_list.h"
#include "base/array.h"
#include "session/eventpipe/endpoint.h"
#include "session/eventpipe/peek.h"

static void examine(void *context, uint32_t pid)
{
    struct process_list *list = context;
    struct dotnet_process process = {0};
    if (!peek_has_threads(pid) || !process_describe(pid, &process.info))
        return;
    struct endpoint endpoint;
    bool has_socket = endpoint_find(&process.info, &endpoint, &process.obstacle);
    endpoint_close(&endpoint);
    if (!peek_hosts_runtime(pid, process.version, sizeof process.version) && !has_socket) {
        list->unreadable += process.obstacle.cause == CAUSE_DENIED;
        return;
    }
    process.is_in_container = endpoint.has_own_pids;
    process.sessions = peek_count_sessions(pid);
    if (ARRAY_RESERVE(list->processes, list->capacity, list->count + 1))
        list->processes[list->count++] = process;
    else
        list->failed = true;
}

bool process_list_take(struct process_list *out, struct error *err)
{
    *out = (struct process_list){0};
    return process_each(examine, out, err) && (!out->failed || error_no_memory(err));
}
