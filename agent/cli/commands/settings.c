#include "cli/output.h"
#include "cli/subcommand.h"

#include <stdio.h>

static int run(struct invocation *invocation)
{
    struct error err;
    struct buffer text = {0};
    json_t *document = invocation->json ? settings_to_json(&invocation->settings) : NULL;
    if (!invocation->json)
        settings_append_ini(&invocation->settings, &text);
    bool ok = (invocation->json ? document != NULL : !text.failed) || error_no_memory(&err);
    if (document)
        output_json(document);
    (void)fputs(buffer_text(&text), stdout); /* main checks the stream. */
    json_decref(document);
    buffer_free(&text);
    return ok ? EXIT_DONE : output_failure(&err);
}

const struct subcommand settings_command = {
    .name = "settings",
    .section = HELP_OPERATE,
    .operands = "",
    .summary = "Print every setting as it would be in force, with what it means",
    .example = "flightrec settings -c flightrec.ini -s user.size=64MB",
    .takes = TAKES_AGENT | TAKES_JSON,
    .run = run,
};
