#include "session/eventpipe/keeper.h"
#include "cli/output.h"
#include "cli/subcommand.h"
#include <stdlib.h>
#include <sys/socket.h>

static int run_keeper(struct invocation *invocation)
{
    int channel = (int)strtol(invocation->operands.items[0], NULL, 10);
    int type = 0;
    socklen_t size = sizeof type;
    if (invocation->command && getsockopt(channel, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_SEQPACKET)
        return keeper_run(channel, invocation->command);
    struct error err;
    error_set(&err, CAUSE_USAGE, "only the agent starts a keeper; use: flightrec run -- COMMAND");
    return output_failure(&err);
}

const struct subcommand keeper_command = {
    .name = KEEPER_SUBCOMMAND,
    .section = HELP_HIDDEN,
    .operands = "CHANNEL",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Stay with the COMMAND of `run` until its last descendant has ended",
    .example = "flightrec run -- dotnet Orders.dll",
    .takes = TAKES_COMMAND,
    .run = run_keeper,
};
