#include "cli/asking.h"

static int run(struct invocation *invocation)
{
    const char *reason = invocation_option(invocation, "message");
    const struct string_list *kinds = invocation_values(invocation, "collect");
    struct buffer collect = {0};
    struct error err;
    unsigned set = 0;
    for (size_t i = 0; i < kinds->count; i++)
        if (!collect_parse(kinds->items[i], &set, &err))
            return output_failure(&err);
    for (size_t i = 0; i < kinds->count; i++)
        buffer_printf(&collect, "%s%s", i ? "," : "", kinds->items[i]);
    json_t *request = json_pack("{ss sb so ss}", "command", "snapshot", "patient", true, "reason",
                                json_repaired_string(reason ? reason : ""), "collect", buffer_text(&collect));
    buffer_free(&collect);
    return asking_run(invocation, request, asking_present_snapshot);
}

static const struct option_spec options[] = {
    {"message", 'm', "REASON", "Why it was taken"},
    {"collect", 0, "KIND", "In place of snapshots.collect: stacks, heap, dump:mini, dump:heap, dump:full or none"},
    {0},
};

const struct subcommand snapshot_command = {
    .name = "snapshot",
    .section = HELP_CONTROL,
    .summary = "Save both logs now, and print the snapshot's folder when it is complete",
    .details = "It does not wait for snapshots.after, and no cooldown or max applies.",
    .example = "flightrec snapshot -m 'the customer saw it again'",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = options,
    .run = run,
};
