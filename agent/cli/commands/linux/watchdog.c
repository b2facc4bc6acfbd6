#include "session/eventpipe/watchdog.h"
#include "cli/output.h"
#include "cli/subcommand.h"

static int run_watchdog(struct invocation *invocation)
{
    (void)invocation;
    if (watchdog_serve())
        return EXIT_DONE;
    struct error err;
    error_set(&err, CAUSE_USAGE, "only the agent starts a watchdog; use: flightrec run");
    return output_failure(&err);
}

const struct subcommand watchdog_command = {
    .name = WATCHDOG_SUBCOMMAND,
    .section = HELP_HIDDEN,
    .operands = "",
    .summary = "Let go of an agent's .NET processes when it stands still",
    .example = "flightrec run --target Orders",
    .run = run_watchdog,
};
