/* arguments.h: from the command line to an invocation. */
#pragma once
#include "cli/subcommand.h"

struct shared_option {
    enum shared_options group;
    struct option_spec spec;
};
extern const struct shared_option shared_options[]; /* Ends with a NULL name. */

/* Loads the settings too. When help was asked for, it is printed and `subcommand` is NULL. */
bool invocation_parse(int argc, char **argv, struct invocation *out, struct error *err);
void invocation_free(struct invocation *invocation);
