/* The man page, made from the tables of commands, options, settings and recipes. */
#include "base/json.h"
#include "cli/arguments.h"
#include "cli/help.h"
#include "cli/recipe.h"
#include "config/keys.h"
#include <stdio.h>

static const char opening[] =
    ".TH FLIGHTREC 1 \"\" \"flightrec " FLIGHTREC_VERSION "\" \"User Commands\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\nflightrec \\- a flight recorder for production machines\n"
    ".SH SYNOPSIS\n.B flightrec\n.I COMMAND\n.RI [ OPTIONS ]\n"
    ".SH DESCRIPTION\n"
    "flightrec keeps the last minutes of a machine's kernel and application events in two bounded circular files,\n"
    "watches the live stream with Lua rules, and saves both logs as a snapshot when a rule fires.\n"
    "Results go to standard output, and everything else to standard error.\n";

static const char closing[] =
    ".SH ENVIRONMENT\n"
    ".TP\n.B FLIGHTREC_DIR\nThe agent's folder, as \\fB\\-\\-dir\\fR.\n"
    ".TP\n.B FLIGHTREC_CONTAINER, FLIGHTREC_POD\nNames for the targets' container and pod, where none can be read.\n"
    ".TP\n.B NO_COLOR\nTurns colour off.\n"
    ".TP\n.B TMPDIR\nWhere a zip's logs are unpacked while they are read.\n"
    ".SH FILES\n"
    ".TP\n.I /var/lib/flightrec\nThe agent's folder for root. Other users have \\fI~/.local/state/flightrec\\fR.\n"
    ".SH EXIT STATUS\n"
    ".TP\n.B 0\nDone.\n.TP\n.B 1\nFailed, damaged or degraded.\n"
    ".TP\n.B 2\nBad arguments, settings or script.\n.TP\n.B 3\nNo agent is running.\n"
    ".SH SEE ALSO\nThe manual in \\fIshare/doc/flightrec/docs\\fR, and \\fBtrace\\-cmd\\fR(1).\n";

/* Each piece begins with a character of no width, so that none is taken for a request. */
static void print_text(const char *text)
{
    fputs("\\&", stdout);
    for (; *text; text++) {
        const char *escape = *text == '-' ? "\\-" : *text == '\\' ? "\\e" : *text == '\'' ? "\\(aq" : NULL;
        if (escape)
            fputs(escape, stdout);
        else if (*text == '`')
            fputs("\\(ga", stdout);
        else if (*text == '\n')
            fputs("\n.br\n\\&", stdout);
        else
            putchar(*text);
    }
}

static void print_between(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_text(text);
    fputs(after, stdout);
}

static void print_option(const struct option_spec *option)
{
    puts(".TP");
    if (option->letter)
        printf("\\fB\\-%c\\fR, ", option->letter);
    print_between("\\fB\\-\\-", option->name, "\\fR");
    if (option->value)
        print_between(" \\fI", option->value, "\\fR");
    print_between("\n", option->help, "\n");
}

static void print_shared_names(unsigned takes)
{
    const char *separator = ".PP\nShared options: \\fB\\-\\-";
    for (const struct shared_option *shared = shared_options; shared->spec.name; shared++) {
        if (takes & shared->group) {
            print_between(separator, shared->spec.name, "\\fR");
            separator = ", \\fB\\-\\-";
        }
    }
    if (*separator == ',')
        putchar('\n');
}

static void print_subcommand(const struct subcommand *subcommand)
{
    print_between(".TP\n\\fB", subcommand->name, "\\fR");
    print_between(" ", subcommand->operands ? subcommand->operands : "", "\n");
    print_between("", subcommand->summary, ".\n.RS\n");
    if (subcommand->details)
        print_between(".PP\n", subcommand->details, "\n");
    for (const struct option_spec *option = subcommand->options; option && option->name; option++)
        print_option(option);
    print_shared_names(subcommand->takes);
    if (subcommand->example)
        print_between(".PP\nExample: \\fB", subcommand->example, "\\fR\n");
    puts(".RE");
}

static void print_commands(void)
{
    puts(".SH COMMANDS");
    for (enum help_section section = HELP_RECORD; section <= HELP_OPERATE; section++) {
        print_between(".SS ", help_section_title(section), "\n");
        for (const struct subcommand *const *each = subcommands; *each; each++)
            if ((*each)->section == section)
                print_subcommand(*each);
    }
    puts(".SH SHARED OPTIONS");
    for (const struct shared_option *shared = shared_options; shared->spec.name; shared++)
        print_option(&shared->spec);
}

static void print_settings(void)
{
    puts(".SH SETTINGS\nGiven in an INI file with \\fB\\-c\\fR, or one by one with \\fB\\-s\\fR.");
    for (const struct key *key = keys; key < keys + key_count; key++) {
        printf(".TP\n\\fB%s%s.%s\\fR", key->section, key_is_of_hook(key) ? " NAME" : "", key->name);
        if (*key->initial)
            print_between(" = ", key->initial, "");
        print_between("\n", key->help, key_repeats(key) ? "; may repeat\n" : "\n");
    }
}

static void print_recipes(void)
{
    puts(".SH RECIPES\nReady\\-made scripts, whose names can stand for a SCRIPT.");
    for (const struct embedded_file *file = recipe_files; file->name; file++) {
        json_t *recipe = recipe_describe(file);
        print_between(".TP\n\\fB", json_text_of(recipe, "name"), "\\fR\n");
        print_between("", json_text_of(recipe, "summary"), "\n");
        json_decref(recipe);
    }
}

static int run(struct invocation *invocation)
{
    (void)invocation;
    fputs(opening, stdout);
    print_commands();
    print_settings();
    print_recipes();
    fputs(closing, stdout);
    return EXIT_DONE;
}

const struct subcommand manual_command = {
    .name = "manual",
    .section = HELP_OPERATE,
    .summary = "Print the man page",
    .example = "flightrec manual | man -l -",
    .run = run,
};
