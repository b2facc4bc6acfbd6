/* subcommand.h: one word of the command line. Each file in commands/ defines `const struct subcommand NAME_command`,
 * where NAME is the file's stem, and the build lists them. */
#pragma once
#include "config/settings.h"

enum exit_status { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_NO_AGENT = 3 };

/* Groups of options that several commands share. */
enum shared_options {
    TAKES_AGENT = 1 << 0,     /* --dir, -c, -s; the invocation gets `settings`. */
    TAKES_RECORDING = 1 << 1, /* --provider, --target, --pid */
    TAKES_SCRIPTS = 1 << 2,   /* -e, --set */
    TAKES_JSON = 1 << 3,      /* --json */
    TAKES_COMMAND = 1 << 4,   /* -- COMMAND... */
};

enum help_section { HELP_HIDDEN, HELP_RECORD, HELP_CONTROL, HELP_RULES, HELP_READ, HELP_OPERATE };

struct option_spec {
    const char *name;  /* Without the dashes. NULL ends a list. */
    char letter;       /* Or 0. */
    const char *value; /* What its value is called, or NULL for a switch. */
    const char *help;
};

#define MAX_OWN_OPTIONS 8

struct invocation {
    const struct subcommand *subcommand;
    struct string_list operands;
    struct string_list own[MAX_OWN_OPTIONS]; /* The values given to each of the command's own options. */
    char **command;                          /* After `--`; NULL when there is none. */
    bool json;
    const char *settings_file;
    struct string_list overrides; /* -s, with --dir, --provider and --target turned into settings. */
    struct settings settings;
    struct string_list inline_scripts, params;
    uint32_t *pids;
    size_t pid_count, pid_capacity;
};

struct subcommand {
    const char *name;
    enum help_section section;
    const char *operands; /* As shown in the usage line: "[SCRIPT...]". */
    size_t min_operands, max_operands;
    const char *summary; /* One line. */
    const char *details; /* A paragraph for --help, or NULL. */
    const char *example;
    unsigned takes;                    /* enum shared_options */
    const struct option_spec *options; /* Its own, or NULL. */
    int (*run)(struct invocation *invocation);
};

extern const struct subcommand *const subcommands[]; /* NULL-ended. */

/* The last value of one of the command's own options ("" for a switch), or NULL when it was not given. */
const char *invocation_option(const struct invocation *invocation, const char *name);
const struct string_list *invocation_values(const struct invocation *invocation, const char *name);
/* triggers.script and then the operands. */
bool invocation_script_names(const struct invocation *invocation, struct string_list *names, struct error *err);
bool invocation_has_targets(const struct invocation *invocation);
