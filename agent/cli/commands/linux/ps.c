#include "base/units.h"
#include "cli/output.h"
#include "cli/subcommand.h"
#include "session/eventpipe/process_list.h"
#include "session/eventpipe/shared_folder.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static json_t *describe(const struct dotnet_process *process)
{
    bool can_attach = !process->obstacle.cause;
    return json_pack("{s:I, s:o?, s:o?, s:b, s:o?, s:o?, s:b, s:o?}", "pid", (json_int_t)process->info.pid, "name",
                     json_repaired_string(process->info.name), "runtime",
                     *process->version ? json_repaired_string(process->version) : NULL, "container",
                     process->is_in_container, "where", container_to_json(&process->container), "sessions",
                     pid_is_unseen(process->info.pid) ? NULL : json_integer(process->sessions), "attachable",
                     can_attach, "reason", can_attach ? NULL : json_repaired_string(process->obstacle.message));
}

static bool print_json(const struct process_list *found, struct error *err)
{
    json_t *list = json_array();
    bool ok = list != NULL;
    for (size_t i = 0; ok && i < found->count; i++)
        ok = json_array_append_new(list, describe(&found->processes[i])) == 0;
    if (ok)
        output_json(list);
    json_decref(list);
    return ok || error_no_memory(err);
}

static struct container_text place_of(const struct dotnet_process *process)
{
    if (container_is_known(&process->container))
        return container_text(&process->container);
    return process->is_in_container ? (struct container_text){"container"} : (struct container_text){"host"};
}

static void print_table(const struct process_list *found)
{
    if (found->count == 0) {
        fputs("No .NET process was found. Any other process can be a target for kernel events.\n", stderr);
        return;
    }
    output_line("%7s  %-24s  %-8s  %-24s  %8s  %s", "PID", "NAME", "RUNTIME", "WHERE", "SESSIONS", "ATTACH");
    for (const struct dotnet_process *each = found->processes; each < found->processes + found->count; each++)
        output_line("%7" PRIu32 "  %-24s  %-8s  %-24s  %8s  %s%s", each->info.pid, each->info.name,
                    *each->version ? each->version : "?", place_of(each).text,
                    pid_is_unseen(each->info.pid) ? "?" : count_text(each->sessions).text,
                    each->obstacle.cause ? "no: " : "yes", each->obstacle.cause ? each->obstacle.message : "");
}

static int run_ps(struct invocation *invocation)
{
    struct process_list found;
    struct error err;
    bool ok = process_list_take(&found, &err);
    if (ok && invocation->json)
        ok = print_json(&found, &err);
    else if (ok)
        print_table(&found);
    if (ok && found.unreadable)
        fprintf(stderr, "%zu process(es) cannot be examined or attached; %s.\n", found.unreadable,
                geteuid() == 0 ? "root lacks CAP_SYS_PTRACE here, or the kernel protects them"
                               : "run as root to see them");
    if (ok && found.refusal.cause)
        fprintf(stderr, "%s.\n", found.refusal.message);
    free(found.processes);
    return ok ? EXIT_DONE : output_failure(&err);
}

const struct subcommand ps_command = {
    .name = "ps",
    .section = HELP_RULES,
    .summary = "List the .NET processes that can be attached, and why any cannot",
    .details = "NAME is what --target compares with, and WHERE is POD/CONTAINER. SESSIONS leaves out those that began "
               "with the process, as under "
               "`run -- COMMAND`. It connects only to a process that it knows by its socket alone, to ask its name.",
    .example = "flightrec ps",
    .takes = TAKES_AGENT | TAKES_JSON,
    .run = run_ps,
};
