#include "base/text.h"
#include "os/file.h"
#include "session/session.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

/* Links are resolved as far as the folder exists, so that every spelling of it gives one name, before and after it is
 * made. */
static char *resolve_existing_part(const char *path)
{
    char *resolved = path_resolve(path, NULL);
    char *parent = resolved ? NULL : path_folder(path);
    if (parent && strlen(parent) < strlen(path)) {
        char *resolved_parent = resolve_existing_part(parent);
        resolved = resolved_parent ? path_join(resolved_parent, path_name(path)) : NULL;
        free(resolved_parent);
    }
    free(parent);
    return resolved;
}

struct session_plan session_plan_make(const struct settings *settings, const struct needs *needs, bool has_targets)
{
    struct session_plan plan = {.settings = settings, .needs = needs, .has_targets = has_targets};
    char *resolved = resolve_existing_part(settings->agent.dir);
    const char *folder = resolved ? resolved : settings->agent.dir;
    snprintf(plan.name, sizeof plan.name, "flightrec-%012" PRIx64, (uint64_t)XXH3_64bits(folder, strlen(folder)) >> 16);
    free(resolved);
    return plan;
}

const char *session_plan_aside_name(const struct session_plan *plan)
{
    static const char *const names[SESSION_MAX_ASIDE + 1] = {"", "-first-crash", "-latest-crash"};
    return names[plan->aside];
}

bool session_needs_samples(const struct needs *needs)
{
    bool is_wanted = needs->causes & RECORD_BIT(RECORD_SAMPLES);
    for (size_t i = 0; i < needs->kernel_events.count; i++)
        is_wanted |= text_same(needs->kernel_events.items[i], "samples");
    return is_wanted;
}
