#include "cli/help.h"
#include "cli/arguments.h"
#include <stdio.h>

#define LINE_WIDTH 100
#define OPTION_COLUMN 28

const char *help_section_title(enum help_section section)
{
    static const char *const titles[] = {
        [HELP_RECORD] = "Record",
        [HELP_CONTROL] = "Talk to a running agent",
        [HELP_RULES] = "Write and prove rules",
        [HELP_READ] = "Read a snapshot",
        [HELP_OPERATE] = "Set up and look after",
    };
    return titles[section];
}

void help_print_overview(void)
{
    puts("flightrec keeps the last minutes of kernel and application events, and saves them when a rule fires.\n\n"
         "Usage: flightrec COMMAND [OPTIONS]");
    for (enum help_section section = HELP_RECORD; section <= HELP_OPERATE; section++) {
        printf("\n%s:\n", help_section_title(section));
        for (const struct subcommand *const *each = subcommands; *each; each++)
            if ((*each)->section == section)
                printf("  %-10s %s\n", (*each)->name, (*each)->summary);
    }
    puts("\nExample:\n  flightrec run slow-request --target orders --set limit=2s\n\n"
         "`flightrec COMMAND --help` says more. Exit status: 0 done; 1 failed, damaged or degraded;\n"
         "2 bad arguments, settings or script; 3 no agent is running.");
}

/* The cursor is already at `indent`. */
static void print_wrapped(const char *text, int indent)
{
    for (int column = indent; *text; text += *text != 0) {
        int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length > LINE_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length;
        if (*text == '\n')
            column = printf("\n%*s", indent, "") - 1;
    }
    putchar('\n');
}

static void print_option(const struct option_spec *option)
{
    int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
    width += printf("--%s %s", option->name, option->value ? option->value : "");
    if (width >= OPTION_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s", OPTION_COLUMN - width, "");
    print_wrapped(option->help, OPTION_COLUMN);
}

void help_print_subcommand(const struct subcommand *subcommand)
{
    const char *operands = subcommand->operands ? subcommand->operands : "";
    printf("Usage: flightrec %s [OPTIONS]%s%s\n\n", subcommand->name, *operands ? " " : "", operands);
    print_wrapped(subcommand->summary, 0);
    if (subcommand->details) {
        putchar('\n');
        print_wrapped(subcommand->details, 0);
    }
    puts("\nOptions:");
    for (const struct option_spec *option = subcommand->options; option && option->name; option++)
        print_option(option);
    for (const struct shared_option *shared = shared_options; shared->spec.name; shared++)
        if (subcommand->takes & shared->group)
            print_option(&shared->spec);
    print_option(&(struct option_spec){"help", 'h', NULL, "Print this text"});
    if (subcommand->example)
        printf("\nExample:\n  %s\n", subcommand->example);
}
