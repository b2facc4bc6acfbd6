#include "cli/sharing.h"
#include "report/page.h"

static bool write_report(struct sharing *sharing, struct error *err)
{
    struct input *input = sharing->input;
    struct result_file *result = &sharing->result;
    struct buffer page = {0};
    reading_show_passes(input, "Reading", PAGE_PASSES);
    bool is_written = page_write(input, &page, err) && result->sink.write(&result->sink, page.data, page.size, err);
    buffer_free(&page);
    return is_written;
}

static bool report_input(struct invocation *invocation, struct input *input, struct error *err)
{
    return sharing_write(invocation, input, write_report, err);
}

static int run(struct invocation *invocation)
{
    return reading_run(invocation, report_input);
}

static const struct option_spec options[] = {
    {"output", 'o', "FILE", "The page to write; - is standard output"},
    SHARING_OPTIONS,
    {0},
};

const struct subcommand report_command = {
    .name = "report",
    .section = HELP_READ,
    .operands = "INPUT... -o FILE",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .summary = "Write one HTML page that works offline and can be mailed",
    .details = "The finding, a request's waterfall, a timeline, a flame graph, the threads' stacks and a table of "
               "events, in under 10 MB. " SHARING_HELP READING_HOSTS_HELP,
    .example = "flightrec report latest -o incident.html",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = options,
    .run = run,
};
