#include "network/network.h"
#include "cli/subcommand.h"
#include "network/service.h"

static int run(struct invocation *invocation)
{
    (void)invocation;
    network_serve();
}

const struct subcommand network_command = {
    .name = NETWORK_SUBCOMMAND,
    .section = HELP_HIDDEN,
    .operands = "",
    .summary = "Talks to servers for an agent, which starts it by itself",
    .example = "flightrec run -c flightrec.ini",
    .run = run,
};
