/* group.h: loading the scripts of one agent, and what must hold between them. */
#pragma once
#include "script/script.h"

/* For scripts that have loaded and are to run together: checks that every --set names a param, and that no two
 * rules have one name. A default name that is taken gets the next free number. */
bool scripts_check_together(struct script *const *scripts, size_t count, const struct string_list *params,
                            struct error *err);

/* For commands with no loop running yet: starts every script and runs the host's loop until each has loaded,
 * then checks them together. `scripts` holds sources->count; on failure they are closed again. */
bool scripts_load_all(const struct script_host *host, const struct script_sources *sources, struct script **scripts,
                      struct error *err);
