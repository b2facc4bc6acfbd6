#include "cli/sharing.h"
#include "report/trace_events.h"

static bool write_export(struct sharing *sharing, struct error *err)
{
    struct input *input = sharing->input;
    struct result_file *result = &sharing->result;
    reading_show_progress(input, "Exporting");
    return trace_events_write(input, &result->sink, err);
}

static bool export_input(struct invocation *invocation, struct input *input, struct error *err)
{
    return sharing_write(invocation, input, write_export, err);
}

static int run(struct invocation *invocation)
{
    return reading_run(invocation, export_input);
}

static const struct option_spec options[] = {
    {"output", 'o', "FILE", "The file to write; - is standard output"},
    SHARING_OPTIONS,
    {0},
};

const struct subcommand export_command = {
    .name = "export",
    .section = HELP_READ,
    .operands = "INPUT -o FILE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Write Trace Event JSON, for Perfetto",
    .details = "Both sessions on one timeline, with names, spans, scheduling slices, counters and the "
               "firing. " SHARING_HELP,
    .example = "flightrec export latest -o trace.json",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = options,
    .run = run,
};
