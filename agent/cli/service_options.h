/* service_options.h: what `install` and `uninstall` share. */
#pragma once
#include "cli/subcommand.h"

#define SERVICE_NAME_HELP "The service's name, to run several agents (default: flightrec)"

/* The value of --name, which is checked to be safe in a path. */
const char *service_name_of(const struct invocation *invocation, struct error *err);
/* Prints the steps taken, then the failure if there was one; frees the steps and returns the exit status. */
int service_conclude(struct string_list *done, const struct error *failure);
