#include "cli/asking.h"

static int run(struct invocation *invocation)
{
    struct buffer text = {0};
    for (size_t i = 0; i < invocation->operands.count; i++)
        buffer_printf(&text, "%s%s", i ? " " : "", invocation->operands.items[i]);
    json_t *request =
        text.failed ? NULL : json_pack("{ss so}", "command", "mark", "text", json_repaired_string(buffer_text(&text)));
    buffer_free(&text);
    return asking_run(invocation, request, NULL);
}

const struct subcommand mark_command = {
    .name = "mark",
    .section = HELP_CONTROL,
    .operands = "TEXT",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .summary = "Add a line of text to the recording",
    .details = "Rules see it as on(\"mark\"), with the field `text`.",
    .example = "flightrec mark 'deploy 42 begins'",
    .takes = TAKES_AGENT,
    .run = run,
};
