#include "session/eventpipe/shortfalls.h"
#include "base/text.h"
#include "format/clr/layouts.h"
#include "session/eventpipe/requests.h"
#include "session/eventpipe/shared_folder.h"
#include <inttypes.h>

#define THREADING_KEYWORD UINT64_C(0x10000)
#define WAIT_HANDLE_KEYWORD UINT64_C(0x40000000000)
/* Managed code writes these events of the runtime's, through an EventSource. */
#define MANAGED_KEYWORDS (THREADING_KEYWORD | WAIT_HANDLE_KEYWORD)

static void list_event_sources(const struct traced_process *process, struct string_list *problems,
                               struct string_list *notes)
{
    const struct needs *needs = process->host->plan.needs;
    const char *missing = NULL;
    bool is_read = false;
    for (const struct provider_need *each = needs->providers;
         !is_read && each < needs->providers + needs->provider_count; each++) {
        bool is_runtimes = text_same(each->name, CLR_PROVIDER);
        if (is_runtimes && !(each->keywords & MANAGED_KEYWORDS))
            continue;
        missing = is_runtimes ? "the thread pool" : each->name;
        is_read = is_runtimes ? (each->tapped_keywords & MANAGED_KEYWORDS) != 0 : each->tapped;
    }
    if (missing)
        string_list_addf(is_read ? problems : notes,
                         "%s (pid %" PRIu32
                         ") was built with EventSourceSupport=false, so it writes no events of %s or "
                         "any other EventSource, and no counters. Build it with EventSourceSupport=true.",
                         process->info.name, process->info.pid, missing);
}

/* It is a fault only where that leaves the rules nothing of the process to fire on. */
static void list_unseen(const struct traced_process *process, struct string_list *problems, struct string_list *notes)
{
    const struct needs *needs = process->host->plan.needs;
    bool reads_events = false, reads_metrics = false;
    for (size_t i = 0; i < needs->provider_count; i++)
        reads_events |= needs->providers[i].tapped;
    for (size_t i = 0; i < needs->metric_count; i++)
        reads_metrics |= needs->metrics[i].tapped && text_starts_with(needs->metrics[i].name, "process.");
    string_list_addf(reads_metrics && !reads_events ? problems : notes,
                     "%s (pid %" PRIu32 ") is reached through its socket alone. So the causes samples and output, its "
                     "metrics, native stacks and exit status are not recorded, and rules on its CPU and memory "
                     "cannot fire. For those, share its pids (shareProcessNamespace: true).",
                     process->info.name, process->info.pid);
}

void shortfalls_list(const struct traced_process *process, struct string_list *problems, struct string_list *notes)
{
    const struct needs *needs = process->host->plan.needs;
    const struct provider_need *runtime = needs_find_provider(needs, CLR_PROVIDER);
    const char *name = process->info.name;
    uint32_t pid = process->info.pid;
    if (pid_is_unseen(pid))
        list_unseen(process, problems, notes);
    if (process->facts.lacks_event_sources)
        list_event_sources(process, problems, notes);
    if (process->endpoint.always_takes_stacks && runtime && (runtime->keywords & WAIT_HANDLE_KEYWORD))
        string_list_addf(runtime->tapped_keywords & WAIT_HANDLE_KEYWORD ? problems : notes,
                         "%s (pid %" PRIu32 ") runs on .NET 8 or older, which has no events for waits on tasks, "
                         "semaphores and handles (dotnet.wait); they came with .NET 9. Waits for locks are recorded.",
                         name, pid);
    if (process->facts.is_native_aot && request_wants_method_names(needs))
        string_list_addf(notes, "%s (pid %" PRIu32 ") is a NativeAOT program, whose events have no managed stacks.",
                         name, pid);
    else if (process->endpoint.never_takes_stacks && request_has_stacks(needs))
        string_list_addf(notes,
                         "%s (pid %" PRIu32 ") was started with DOTNET_EventPipeEnableStackwalk=0, so its events have "
                         "no stacks.",
                         name, pid);
}
