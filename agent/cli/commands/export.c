#include "base/array.h"
#include "cli/sharing.h"
#include "report/folded.h"
#include "report/pprof.h"
#include "report/trace_events.h"

static const struct export_format {
    const char *name;
    bool (*write)(struct input *input, struct byte_sink *sink, struct error *err);
} formats[] = {{"trace", trace_events_write}, {"folded", folded_write}, {"pprof", pprof_write}};

static const struct export_format *format_of(const struct invocation *invocation)
{
    const char *name = invocation_option(invocation, "format");
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (!name || strcmp(name, formats[i].name) == 0)
            return &formats[i];
    return NULL;
}

static bool write_export(struct sharing *sharing, struct error *err)
{
    reading_show_progress(sharing->input, "Exporting");
    return format_of(sharing->invocation)->write(sharing->input, &sharing->result.sink, err);
}

static bool export_input(struct invocation *invocation, struct input *input, struct error *err)
{
    if (!format_of(invocation))
        return error_set(err, CAUSE_USAGE, "--format takes trace, folded or pprof, not \"%s\"",
                         invocation_option(invocation, "format"));
    return sharing_write(invocation, input, write_export, err);
}

static int run(struct invocation *invocation)
{
    return reading_run(invocation, export_input);
}

static const struct option_spec options[] = {
    {"output", 'o', "FILE", "The file to write; - is standard output"},
    {"format", 0, "FORMAT", "trace (the default), folded or pprof"},
    SHARING_OPTIONS,
    {0},
};

const struct subcommand export_command = {
    .name = "export",
    .section = HELP_READ,
    .operands = "INPUT... -o FILE",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .summary = "Write a timeline for Perfetto, or the CPU samples for a flame graph",
    .details = "`trace` is Trace Event JSON: both sessions on one timeline, with names, spans, scheduling slices, "
               "counters and the firing. `folded` and `pprof` are the CPU samples, counted by stack. " SHARING_HELP
                   READING_HOSTS_HELP,
    .example = "flightrec export latest -o trace.json",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = options,
    .run = run,
};
