#include "base/log.h"
#include "cli/asking.h"

static int present(const struct invocation *invocation, json_t *reply)
{
    if (invocation->json)
        output_json(reply);
    if (asking_log_failures(json_object_get(reply, "failures"))) {
        log_info("a script that did not load goes on running as it was");
        return EXIT_USAGE;
    }
    long long replaced = json_count_of(reply, "replaced");
    log_info("reloaded; %lld script%s changed", replaced, replaced == 1 ? " has" : "s have");
    return EXIT_DONE;
}

static int run(struct invocation *invocation)
{
    return asking_run(invocation, json_pack("{ss}", "command", "reload"), present);
}

const struct subcommand reload_command = {
    .name = "reload",
    .section = HELP_CONTROL,
    .summary = "Load the scripts again, and keep the history",
    .details = "A script that has not changed keeps its state, and one that fails to load goes on as it was. "
               "Settings are read only at the start. On Linux, SIGHUP does the same.",
    .example = "flightrec reload",
    .takes = TAKES_AGENT | TAKES_JSON,
    .run = run,
};
