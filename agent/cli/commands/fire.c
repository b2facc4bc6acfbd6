#include "cli/asking.h"

static int run(struct invocation *invocation)
{
    json_t *request = json_pack("{ss sb so}", "command", "fire", "patient", true, "rule",
                                json_repaired_string(invocation->operands.items[0]));
    return asking_run(invocation, request, asking_present_snapshot);
}

const struct subcommand fire_command = {
    .name = "fire",
    .section = HELP_RULES,
    .operands = "RULE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Test a rule's whole path, hooks included, as if it had fired",
    .details = "It waits for the rule's `after` and for its hooks, prints the snapshot's folder, and fails if a hook "
               "does. The snapshot is of kind `test`, and does not count against the rule's cooldown or max.",
    .example = "flightrec fire slow-request",
    .takes = TAKES_AGENT | TAKES_JSON,
    .run = run,
};
