#include "config/cautions.h"
#include "base/text.h"
#include "base/units.h"
#include "event/provider_floods.h"

uint64_t settings_ring_bytes(const struct settings *settings)
{
    return settings->user.size + (settings->kernel.enabled == CHOICE_NO ? 0 : settings->kernel.size);
}

static bool check_retention(const struct settings *settings, struct string_list *cautions)
{
    uint64_t rings = settings_ring_bytes(settings);
    return rings <= settings->snapshots.max_total ||
           string_list_addf(cautions,
                            "A snapshot of full rings takes %s and would be refused, since snapshots.max_total is %s. "
                            "Raise that, or lower kernel.size and user.size.",
                            size_text(rings).text, size_text(settings->snapshots.max_total).text);
}

static bool check_target(const char *target, struct string_list *cautions)
{
    bool has_extension = glob_match("*.dll", target) || glob_match("*.exe", target);
    bool is_path = *target == '/' || text_starts_with(target, "./") || strchr(target, '\\');
    if (target[strspn(target, "0123456789")] == '\0')
        return string_list_addf(cautions, "The target \"%s\" is taken as a name. For a process id, use --pid.", target);
    if (text_same(target, "dotnet"))
        return string_list_add(cautions, "A .NET program goes by its entry assembly, so the target \"dotnet\" misses "
                                         "it. `flightrec ps` lists the names.");
    return (!has_extension && !is_path) ||
           string_list_addf(
               cautions, "The target \"%s\" will match nothing: a process's name has no folder, .dll or .exe.", target);
}

bool settings_list_cautions(const struct settings *settings, struct string_list *cautions, struct error *err)
{
    bool ok = check_retention(settings, cautions);
    for (size_t i = 0; ok && i < settings->agent.targets.count; i++)
        ok = check_target(settings->agent.targets.items[i], cautions);
    for (size_t i = 0; ok && i < settings->user.providers.count; i++)
        ok = provider_floods_list(settings->user.providers.items[i], cautions);
    return ok || error_no_memory(err);
}
