#include "lua/worker.h"
#include "cli/subcommand.h"
#include "os/worker_process.h"

static int run_worker(struct invocation *invocation)
{
    (void)invocation;
    worker_serve();
    return EXIT_FAILED;
}

const struct subcommand worker_command = {
    .name = WORKER_SUBCOMMAND,
    .section = HELP_HIDDEN,
    .operands = "",
    .summary = "Runs one script for an agent, which starts it by itself",
    .example = "flightrec run script.lua",
    .run = run_worker,
};
