/* script_sources.h: from SCRIPT arguments and -e texts to the text of each script. */
#pragma once
#include "recorder/script.h"

struct script_sources {
    struct script_source *items;
    size_t count, capacity;
};

/* Each name is a file or else a recipe. Failures are CAUSE_USAGE. On failure too, the caller frees *out. */
bool script_sources_read(const struct string_list *names, const struct string_list *inline_texts,
                         struct script_sources *out, struct error *err);
void script_sources_free(struct script_sources *sources);

/* For scripts that have loaded and are to run together: checks that every --set names a param, and that no two
 * rules have one name. A default name that is taken gets the next free number. */
bool scripts_check_together(struct script *const *scripts, size_t count, const struct string_list *params,
                            struct error *err);

/* For commands with no loop running yet: starts every script and runs the host's loop until each has loaded,
 * then checks them together. `scripts` holds sources->count; on failure they are closed again.
 * It sets host->loaded for its own use. */
bool scripts_load_all(struct script_host *host, const struct script_sources *sources, struct script **scripts,
                      struct error *err);
