#include "cli/asking.h"

static int run(struct invocation *invocation)
{
    const char *reason = invocation_option(invocation, "message");
    json_t *request = json_pack("{ss sb so}", "command", "snapshot", "patient", true, "reason",
                                json_repaired_string(reason ? reason : ""));
    return asking_run(invocation, request, asking_present_snapshot);
}

const struct subcommand snapshot_command = {
    .name = "snapshot",
    .section = HELP_CONTROL,
    .summary = "Save both logs now, and print the snapshot's folder when it is complete",
    .details = "It does not wait for snapshots.after, and no cooldown or max applies.",
    .example = "flightrec snapshot -m 'the customer saw it again'",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = (const struct option_spec[]){{"message", 'm', "REASON", "Why it was taken"}, {0}},
    .run = run,
};
