#include "session/eventpipe/process_list.h"
#include "base/array.h"
#include "base/text.h"
#include "session/eventpipe/endpoint.h"
#include "session/eventpipe/peek.h"
#include "session/eventpipe/shared_folder.h"

static void add(struct process_list *list, struct dotnet_process *process)
{
    container_add_given_names(&process->container);
    process->is_in_container |= container_is_known(&process->container);
    if (ARRAY_RESERVE(list->processes, list->capacity, list->count + 1))
        list->processes[list->count++] = *process;
    else
        list->failed = true;
}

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
    container_identify(pid, process.container.id);
    container_look_up(&process.container);
    add(list, &process);
}

static void add_unseen(struct process_list *list)
{
    struct unseen_list unseen = {0};
    unseen_list_update(&unseen);
    for (const struct unseen_process *each = unseen.items; each < unseen.items + unseen.count; each++) {
        struct dotnet_process process = {.info = each->info, .is_in_container = true};
        text_put(process.version, sizeof process.version, each->version);
        if (each->info.pid)
            add(list, &process);
    }
    list->refusal = unseen.refusal;
    unseen_list_free(&unseen);
}

bool process_list_take(struct process_list *out, struct error *err)
{
    *out = (struct process_list){0};
    if (container_confines_agent())
        add_unseen(out);
    return process_each(examine, out, err) && (!out->failed || error_no_memory(err));
}
