#include "cli/reading.h"
#include "report/trace_events.h"

static bool write_export(struct invocation *invocation, struct input *input, struct result_file *result,
                         struct error *err)
{
    (void)invocation;
    reading_show_progress(input, "Exporting");
    return trace_events_write(input, &result->sink, err);
}

static bool export_input(struct invocation *invocation, struct input *input, struct error *err)
{
    return reading_write(invocation, input, write_export, err);
}

static int run(struct invocation *invocation)
{
    return reading_run(invocation, export_input);
}

static const struct option_spec options[] = {
    {"output", 'o', "FILE", "The file to write; - is standard output"},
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
               "firing. " READING_INPUT_HELP,
    .example = "flightrec export latest -o trace.json",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = options,
    .run = run,
};
