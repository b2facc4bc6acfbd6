#include "session/eventpipe/inspector.h"
#include "base/array.h"
#include "base/guid.h"
#include "base/json.h"
#include "base/text.h"
#include "format/clr/layouts.h"
#include "session/eventpipe/leftovers.h"
#include "session/eventpipe/process_list.h"
#include "session/eventpipe/requests.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* For a process: the bytes in flight, a chunk in the making, and the usual types and stacks. */
#define AGENT_MEMORY_EACH (2 * MEGABYTE)

static bool note_nameless_providers(const struct needs *needs, struct string_list *notes)
{
    bool ok = true;
    for (size_t i = 0; i < needs->provider_count; i++) {
        struct guid guid;
        if (guid_parse(needs->providers[i].name, &guid) && !clr_provider_name(&guid))
            ok &= string_list_addf(notes, "Provider %s records nothing here: .NET on Linux needs its name.",
                                   needs->providers[i].name);
    }
    return ok;
}

static bool estimate(const struct session_plan *plan, struct session_cost *cost, struct error *err)
{
    uint32_t most = plan->settings->agent.max_processes, lasting = 0;
    for (enum purpose purpose = 0; purpose <= PURPOSE_METHODS; purpose++) {
        uint64_t hash;
        if (!request_hash(plan, purpose, &hash, err))
            return false;
        lasting += hash != 0;
    }
    cost->sessions += most * lasting;
    cost->process_memory += request_memory(plan->settings, &(struct cgroup){0});
    cost->agent_memory += most * AGENT_MEMORY_EACH;
    return (string_list_addf(&cost->notes,
                             "Up to %" PRIu32 " .NET processes get %" PRIu32 " EventPipe session%s each, %s stacks. "
                             "Buffers take memory only as events wait to be sent%s.",
                             most, lasting, lasting == 1 ? "" : "s",
                             request_has_stacks(plan->needs) ? "with" : "without",
                             plan->settings->user.memory ? "" : ", and at most a sixteenth of the process's limit") &&
            note_nameless_providers(plan->needs, &cost->notes)) ||
           error_no_memory(err);
}

static void diagnose(const struct session_plan *plan, struct diagnosis *diagnosis)
{
    (void)plan;
    struct process_list list;
    struct error err;
    if (!process_list_take(&list, &err)) {
        diagnosis->report(diagnosis, ".NET", err.message, "Mount /proc, through which .NET processes are found.");
    } else if (list.refusal.cause && !list.count) {
        diagnosis->report(diagnosis, ".NET", list.refusal.message, "Give both containers the same user.");
    } else if (!list.count && container_confines_agent()) {
        diagnosis->report(diagnosis, ".NET",
                          "no .NET process is in sight; a sidecar needs the service's pids, or its /tmp mounted", NULL);
    } else {
        size_t ready = 0;
        for (size_t i = 0; i < list.count; i++)
            ready += !list.processes[i].obstacle.cause;
        char finding[128];
        snprintf(finding, sizeof finding, "%zu of %zu running .NET processes can be attached%s", ready, list.count,
                 ready < list.count || list.unreadable ? "; `flightrec ps` says why not all" : "");
        diagnosis->report(diagnosis, ".NET", finding, NULL);
    }
    free(list.processes);
}

/* The runtime tells neither a session's buffer nor its loss. The agent's session is counted as the first. */
static bool add_sessions(const struct dotnet_process *process, bool has_ours, json_t *sessions)
{
    char *name = text_format("%s (pid %" PRIu32 ")", process->info.name, process->info.pid);
    bool ok = name != NULL;
    /* A session that began with the process, as COMMAND's does, has no thread to be counted by. */
    for (uint32_t i = 0; ok && i < GREATER(process->sessions, (uint32_t)has_ours); i++)
        ok = json_array_append_new(sessions,
                                   json_pack("{s:o?, s:s, s:b, s:I, s:n, s:n}", "name", json_repaired_string(name),
                                             "kind", "eventpipe", "ours", has_ours && i == 0, "pid",
                                             (json_int_t)process->info.pid, "memory", "lost")) == 0;
    free(name);
    return ok;
}

static bool survey(const struct session_plan *plan, json_t *sessions, struct error *err)
{
    struct leftovers ours = {0};
    leftovers_load(plan, &ours, NULL); /* Another user's folder is not ours. */
    struct process_list list;
    bool ok = process_list_take(&list, err);
    for (size_t i = 0; ok && i < list.count; i++)
        ok = add_sessions(&list.processes[i], leftovers_has(&ours, &list.processes[i].info), sessions) ||
             error_no_memory(err);
    free(list.processes);
    leftovers_free(&ours);
    return ok;
}

static bool clean_up(const struct session_plan *plan, struct string_list *removed, struct error *err)
{
    struct leftovers remaining = {0};
    bool ok = leftovers_clean_up(plan, &remaining, removed, err);
    if (ok && remaining.count)
        ok = error_set(err, CAUSE_TIMEOUT,
                       "process %" PRIu32 " does not answer, so its EventPipe session stays; try again when it runs",
                       remaining.items[0].pid);
    leftovers_free(&remaining);
    return ok;
}

const struct inspector eventpipe_inspector = {estimate, diagnose, survey, clean_up};
