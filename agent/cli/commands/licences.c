#include "base/embedded.h"
#include "cli/subcommand.h"
#include <stdio.h>

extern const struct embedded_file own_licence_files[], library_licence_files[];

static int run(struct invocation *invocation)
{
    (void)invocation;
    printf("==== flightrec ====\n%s", own_licence_files[0].text);
    for (const struct embedded_file *file = library_licence_files; file->name; file++)
        printf("\n==== %s ====\n%s", file->name, file->text);
    return EXIT_DONE;
}

const struct subcommand licences_command = {
    .name = "licences",
    .section = HELP_OPERATE,
    .summary = "Print its licence, and those of the libraries inside it",
    .example = "flightrec licences",
    .run = run,
};
