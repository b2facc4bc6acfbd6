#include "cli/service_options.h"
#include "os/service.h"

static int run(struct invocation *invocation)
{
    struct error err;
    struct string_list done = {0};
    const char *name = service_name_of(invocation, &err);
    return service_conclude(&done, name && service_uninstall(name, &done, &err) ? NULL : &err);
}

static const struct option_spec options[] = {{"name", 0, "NAME", SERVICE_NAME_HELP}, {0}};

const struct subcommand uninstall_command = {
    .name = "uninstall",
    .section = HELP_OPERATE,
    .summary = "Stop and remove the service",
    .details = "Pending snapshots are finished first. The agent's folder and its snapshots stay.",
    .example = "flightrec uninstall",
    .takes = TAKES_AGENT,
    .options = options,
    .run = run,
};
