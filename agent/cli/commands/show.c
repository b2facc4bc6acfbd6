#include "analysis/findings.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "cli/summary_screen.h"
#include "report/summary.h"

static bool show_input(struct invocation *invocation, struct input *input, struct error *err)
{
    struct walker *walker = walker_create(input);
    if (!walker)
        return error_no_memory(err);
    reading_show_passes(input, "Reading", 1 + FINDINGS_PASSES);
    json_t *summary = summary_make(walker, err);
    walker_free(walker);
    if (!summary)
        return false;
    reading_clear_progress();
    if (invocation->json)
        output_json(summary);
    else
        summary_screen_print(summary);
    json_decref(summary);
    return true;
}

static int run(struct invocation *invocation)
{
    return reading_run(invocation, show_input);
}

const struct subcommand show_command = {
    .name = "show",
    .section = HELP_READ,
    .operands = "INPUT...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .summary = "Say on one screen the likely cause, what fired, and what led up to it",
    .details = READING_INPUT_HELP READING_HOSTS_HELP,
    .example = "flightrec show latest",
    .takes = TAKES_AGENT | TAKES_JSON,
    .run = run,
};
