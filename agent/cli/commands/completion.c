/* Bash completion: cli/completion.bash, and what it needs to know from the tables of commands, settings and recipes. */
#include "cli/arguments.h"
#include "config/keys.h"
#include "triggers/recipes.h"
#include <stdio.h>

extern const struct embedded_file completion_files[];

static void print_spellings(const struct option_spec *option, bool with_value)
{
    if ((option->value != NULL) != with_value)
        return;
    printf(" --%s", option->name);
    if (option->letter)
        printf(" -%c", option->letter);
}

static void print_options(const struct subcommand *subcommand, bool with_value)
{
    for (const struct option_spec *option = subcommand->options; option && option->name; option++)
        print_spellings(option, with_value);
    for (const struct shared_option *shared = shared_options; shared->spec.name; shared++)
        if (subcommand->takes & shared->group)
            print_spellings(&shared->spec, with_value);
}

static void print_case(const struct subcommand *subcommand)
{
    printf("    %s) operands='%s' switches='--help", subcommand->name,
           subcommand->operands ? subcommand->operands : "");
    print_options(subcommand, false);
    fputs("' valued='", stdout);
    print_options(subcommand, true);
    puts("' ;;");
}

static void print_names(void)
{
    fputs("    commands='", stdout);
    for (const struct subcommand *const *each = subcommands; *each; each++)
        if ((*each)->section != HELP_HIDDEN)
            printf(" %s", (*each)->name);
    fputs("'\n    recipes='", stdout);
    for (const struct embedded_file *file = recipe_files; file->name; file++)
        printf(" %.*s", (int)strcspn(file->name, "."), file->name);
    fputs("'\n    settings='", stdout);
    for (const struct key *key = keys; key < keys + key_count; key++)
        if (!key_is_of_hook(key))
            printf(" %s.%s=", key->section, key->name);
    puts("'");
}

static int run(struct invocation *invocation)
{
    (void)invocation;
    printf("%s\n_flightrec_describe() {\n", completion_files[0].text);
    print_names();
    puts("    case $1 in");
    for (const struct subcommand *const *each = subcommands; *each; each++)
        if ((*each)->section != HELP_HIDDEN)
            print_case(*each);
    puts("    esac\n}");
    return EXIT_DONE;
}

const struct subcommand completion_command = {
    .name = "completion",
    .section = HELP_OPERATE,
    .summary = "Print the completion script for bash",
    .example = "source <(flightrec completion)",
    .run = run,
};
