#include "cli/output.h"
#include "cli/subcommand.h"
#include "snapshot/store.h"

static int run(struct invocation *invocation)
{
    if (!invocation->json) {
        output_line("flightrec %s", FLIGHTREC_VERSION);
        return EXIT_DONE;
    }
    json_t *document = json_pack("{ss si}", "version", FLIGHTREC_VERSION, "snapshot_format", SNAPSHOT_FORMAT);
    output_json(document);
    json_decref(document);
    return EXIT_DONE;
}

const struct subcommand version_command = {
    .name = "version",
    .section = HELP_OPERATE,
    .summary = "Print the version",
    .example = "flightrec version",
    .takes = TAKES_JSON,
    .run = run,
};
