/* fleet_actions.h: what `flightrec fleet` does. Each starts a network process, blocks, and prints its result. */
#pragma once
#include "cli/subcommand.h"
#include "snapshot/store.h"

bool fleet_show_hosts(const struct invocation *invocation, struct error *err);
bool fleet_save_all(const struct invocation *invocation, struct error *err);
bool fleet_fetch(const struct invocation *invocation, const struct hook_settings *hook,
                 const struct incident_id *incident, const char *folder, struct error *err);
