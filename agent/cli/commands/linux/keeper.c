#include "session/eventpipe/keeper.h"
#include "cli/output.h"
#include "cli/subcommand.h"
#include <stdlib.h>
#include <sys/socket.h>

static bool read_channel(const char *text, int *channel)
{
    int type = 0;
    *channel = (int)strtol(text, NULL, 10);
    return getsockopt(*channel, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 && type == SOCK_SEQPACKET;
}

static bool read_relay(const char *text, struct relay_descriptors *relay)
{
    *relay = RELAY_NONE;
    if (strcmp(text, KEEPER_NO_RELAY) == 0)
        return true;
    char *at = NULL;
    relay->state = (int)strtol(text, &at, 10);
    relay->source = (int)strtol(at + (*at == ','), &at, 10);
    relay->sink = (int)strtol(at + (*at == ','), &at, 10);
    return !*at;
}

static int run_keeper(struct invocation *invocation)
{
    const struct string_list *operands = &invocation->operands;
    struct keeper_orders orders = {.suspends = operands->count > 3, .argv = invocation->command};
    if (orders.argv && read_channel(operands->items[0], &orders.agent) &&
        read_channel(operands->items[1], &orders.front) && read_relay(operands->items[2], &orders.errors))
        return keeper_run(&orders);
    struct error err;
    error_set(&err, CAUSE_USAGE, "only the agent starts a keeper; use: flightrec run -- COMMAND");
    return output_failure(&err);
}

const struct subcommand keeper_command = {
    .name = KEEPER_SUBCOMMAND,
    .section = HELP_HIDDEN,
    .operands = "AGENT FRONT RELAY [" KEEPER_SUSPENDS "]",
    .min_operands = 3,
    .max_operands = 4,
    .summary = "Stay with the COMMAND of `run` until its last descendant has ended",
    .example = "flightrec run -- dotnet Orders.dll",
    .takes = TAKES_COMMAND,
    .run = run_keeper,
};
