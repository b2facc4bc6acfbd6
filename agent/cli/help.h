/* help.h: --help, made from the table of subcommands. */
#pragma once
#include "cli/subcommand.h"

const char *help_section_title(enum help_section section);
void help_print_overview(void);
void help_print_subcommand(const struct subcommand *subcommand);
