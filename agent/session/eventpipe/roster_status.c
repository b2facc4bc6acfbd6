#include "session/eventpipe/roster_status.h"
#include "base/json.h"
#include "base/text.h"
#include "os/clock.h"
#include "session/eventpipe/shortfalls.h"
#include <inttypes.h>

#define MAX_NAMED 32

static void add_attached(const struct candidate *candidate, struct session_status *status)
{
    const struct traced_process *process = &candidate->process;
    const char *name = process->info.name;
    uint32_t pid = process->info.pid;
    struct attachment_state state = attachment_state(candidate->attachment);
    struct container container = targets_container(process->host->targets, pid);
    if (state.is_recording)
        json_array_append_new(status->processes,
                              json_pack("{s:I, s:o?, s:o*, s:I, s:I}", "pid", (json_int_t)pid, "name",
                                        json_repaired_string(name), "container", container_to_json(&container),
                                        "events", (json_int_t)process->events, "lost", (json_int_t)process->lost));
    if (state.is_silent)
        string_list_addf(&status->problems, "%s (pid %" PRIu32 ") does not answer; see whether it is stopped or hung.",
                         name, pid);
    else if (state.trouble)
        string_list_addf(&status->problems, "%s (pid %" PRIu32 ") cannot be recorded in full: %s.", name, pid,
                         state.trouble);
    complaints_list(&process->complaints, process->host->plan.needs, &status->problems);
    shortfalls_list(process, &status->problems, &status->notes);
    if (process->endpoint.always_takes_stacks && !process->endpoint.never_takes_stacks &&
        !request_has_stacks(process->host->plan.needs))
        string_list_addf(&status->notes,
                         "%s (pid %" PRIu32 ") runs on .NET 8 or older, which walks the stack for every event even "
                         "with stacks off; starting it with DOTNET_EventPipeEnableStackwalk=0 avoids that cost.",
                         name, pid);
}

static void add_unattached(const struct roster *roster, struct session_status *status)
{
    size_t position = 0, count = 0, unreadable = 0;
    for (const struct candidate *candidate; (candidate = id_map_next(&roster->candidates, &position, NULL));) {
        const char *obstacle = candidate->obstacle;
        if (!obstacle && candidate->process.facts.is_native_aot)
            obstacle = "it is a NativeAOT program with no diagnostics socket, which it has only when published with "
                       "EventSourceSupport=true";
        if (candidate->attachment || !obstacle)
            continue;
        if (candidate->may_not_be_dotnet)
            unreadable++;
        else if (++count <= MAX_NAMED)
            string_list_addf(&status->problems, "%s (pid %" PRIu32 ") is not recorded: %s.",
                             candidate->process.info.name, candidate->process.info.pid, obstacle);
    }
    if (count > MAX_NAMED)
        string_list_addf(&status->problems, "%zu more .NET processes are not recorded; see `flightrec ps`.",
                         count - MAX_NAMED);
    const char *refusal = shared_folder_refusal(roster->shared_folder);
    if (refusal && !roster->attached)
        string_list_addf(&status->problems, "A .NET process is not recorded: %s.", refusal);
    if (unreadable)
        string_list_addf(&status->notes,
                         "%zu target process(es) cannot be examined with these rights, so any .NET events of theirs "
                         "are not recorded; run as root or as their user.",
                         unreadable);
}

static const struct provider_need *first_tapped(const struct needs *needs, const char *glob)
{
    for (const struct provider_need *each = needs->providers; each < needs->providers + needs->provider_count; each++)
        if (each->tapped && glob_match(glob, each->name))
            return each;
    return NULL;
}

/* A wrapper script beside a .NET process is no fault, but targets of which none can feed a rule are. */
static void add_lack_of_dotnet(const struct roster *roster, struct session_status *status)
{
    const struct session_plan *plan = &roster->host->plan;
    const struct provider_need *read = first_tapped(plan->needs, "*");
    const struct candidate *newest = NULL;
    size_t position = 0;
    for (const struct candidate *each; (each = id_map_next(&roster->candidates, &position, NULL));) {
        if (each->attachment || (each->obstacle && !each->may_not_be_dotnet) || each->process.facts.is_native_aot)
            return;
        if (clock_now() - each->added_at > 2 * ROSTER_STARTUP_TIME &&
            (!newest || each->process.info.pid > newest->process.info.pid))
            newest = each;
    }
    if (!plan->has_targets || !read || !newest)
        return;
    const struct process_info *info = &newest->process.info;
    if (newest->obstacle)
        string_list_addf(&status->problems, "%s (pid %" PRIu32 ") is not recorded: %s.", info->name, info->pid,
                         newest->obstacle);
    else
        string_list_addf(&status->problems,
                         "%s (pid %" PRIu32 ") is not a .NET process, nor is any other target, so rules on .NET's "
                         "events, such as those of %s, cannot fire. Rules on metrics, exits, logs and the kernel can.",
                         info->name, info->pid, read->name);
}

static void add_lack_of_aspnet(const struct roster *roster, struct session_status *status)
{
    const struct provider_need *read = first_tapped(roster->host->plan.needs, "Microsoft.AspNetCore.Hosting");
    for (const struct candidate *each = roster->attached; each; each = each->next_attached)
        if (!each->process.facts.lacks_aspnet)
            return;
    if (read && roster->attached && roster->host->plan.has_targets)
        string_list_addf(&status->problems,
                         "%s (pid %" PRIu32 ") does not use ASP.NET Core, nor does any other target, so rules on "
                         "http.request and the other events of %s cannot fire.",
                         roster->attached->process.info.name, roster->attached->process.info.pid, read->name);
}

static void add_counter(const struct roster *roster, const struct metric_need *metric, struct session_status *status)
{
    bool is_anywhere = false;
    for (const struct candidate *each = roster->attached; each; each = each->next_attached)
        is_anywhere |= counter_watch_has(&each->process.counters, metric->name);
    for (const struct candidate *each = roster->attached; each; each = each->next_attached)
        if (!each->process.facts.lacks_event_sources && attachment_state(each->attachment).is_recording)
            counter_watch_explain(&each->process, metric, is_anywhere, &status->problems, &status->notes);
}

void roster_add_status(const struct roster *roster, struct session_status *status)
{
    uint64_t lost = roster->lost_by_the_gone;
    size_t position = 0;
    for (const struct candidate *candidate; (candidate = id_map_next(&roster->candidates, &position, NULL));)
        lost += candidate->process.lost;
    for (const struct candidate *candidate = roster->attached; candidate; candidate = candidate->next_attached) {
        lost += candidate->is_gone ? candidate->process.lost : 0;
        add_attached(candidate, status);
    }
    status->coverage[SESSION_USER].lost[LOSS_RUNTIME] += lost;
    add_unattached(roster, status);
    add_lack_of_dotnet(roster, status);
    add_lack_of_aspnet(roster, status);
    const struct needs *needs = roster->host->plan.needs;
    for (size_t i = 0; i < needs->metric_count; i++)
        if (text_starts_with(needs->metrics[i].name, COUNTER_PREFIX))
            add_counter(roster, &needs->metrics[i], status);
}
