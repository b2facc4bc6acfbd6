#include "base/text.h"
#include "cli/output.h"
#include "cli/recipe.h"
#include "cli/subcommand.h"

#include <stdio.h>

static int run(struct invocation *invocation)
{
    struct error err;
    const char *name = invocation->operands.items[0];
    const struct embedded_file *file = text_same(name, "settings") ? settings_example() : recipe_find(name, &err);
    if (!file)
        return output_failure(&err);
    (void)fputs(file->text, stdout); /* main checks the stream. */
    return EXIT_DONE;
}

const struct subcommand new_command = {
    .name = "new",
    .section = HELP_RULES,
    .operands = "RECIPE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Print a recipe, as the start of a script of your own",
    .details = "`flightrec new settings` prints a settings file that explains every key.",
    .example = "flightrec new slow-request > checkout.lua",
    .run = run,
};
