#include "base/json.h"
#include "base/log.h"
#include "cli/output.h"
#include "cli/subcommand.h"
#include "os/process.h"
#include "session/etw/logger.h"
#include "session/etw/provider_guid.h"

static json_t *list_processes(const struct provider_hosts *hosts)
{
    json_t *list = json_array();
    for (size_t i = 0; i < hosts->count; i++) {
        /* ETW records another account's process even where its name cannot be read. */
        struct process_info process;
        const char *name = process_describe(hosts->pids[i], &process) ? process.name : "?";
        json_array_append_new(list, json_pack("{sI so sb}", "pid", (json_int_t)hosts->pids[i], "name",
                                              json_repaired_string(name), "attachable", true));
    }
    return list;
}

static void print_table(const json_t *list)
{
    if (!json_array_size(list)) {
        log_info("no .NET process is running; any other process can be a target too");
        return;
    }
    size_t index;
    const json_t *process;
    output_line("%7s  %s", "PID", "NAME");
    json_array_foreach (list, index, process)
        output_line("%7lld  %s", json_count_of(process, "pid"), json_text_of(process, "name"));
}

static int run(struct invocation *invocation)
{
    struct error err;
    if (!etw_check_working(&err))
        return output_failure(&err);
    struct provider_hosts hosts;
    provider_find_hosts(&clr_provider_guid, &hosts);
    if (!hosts.is_known) {
        error_set(&err, CAUSE_DENIED, "Windows does not say where .NET runs; use an elevated prompt");
        return output_failure(&err);
    }
    json_t *list = list_processes(&hosts);
    if (invocation->json)
        output_json(list);
    else
        print_table(list);
    json_decref(list);
    return EXIT_DONE;
}

const struct subcommand ps_command = {
    .name = "ps",
    .section = HELP_RULES,
    .summary = "List the .NET processes that are running",
    .details = "NAME is what --target compares with. ETW records every process, so none needs attaching.",
    .example = "flightrec ps",
    .takes = TAKES_AGENT | TAKES_JSON,
    .run = run,
};
