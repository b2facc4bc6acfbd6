#include "snapshot/admission.h"
#include "base/json.h"
#include "os/file.h"
#include "snapshot/outbox.h"
#include "snapshot/retention.h"

/* `freed` is what would give way afterwards. */
static bool check_free_space(const struct settings *settings, const char *folder, uint64_t needed, uint64_t freed,
                             struct error *err)
{
    uint64_t available, min_free = settings->snapshots.min_free;
    if (!folder_free_space(path_exists(folder) ? folder : settings->agent.dir, &available, err))
        return false;
    if (available + freed >= needed && available + freed - needed >= min_free)
        return true;
    if (available + freed < needed)
        return error_set(err, CAUSE_NO_SPACE, "the disk of %s has %s free, and a snapshot needs %s; free some space",
                         folder, size_text(available).text, size_text(needed).text);
    error_set(err, CAUSE_NO_SPACE, "the disk of %s has %s free, and a snapshot would leave less than %s", folder,
              size_text(available).text, size_text(min_free).text);
    return error_advise(err, "free some space or lower snapshots.min_free");
}

bool admission_may_write(const struct settings *settings, const char *folder, uint64_t bytes, struct error *err)
{
    return check_free_space(settings, folder, bytes, 0, err);
}

bool admission_may_keep(const struct settings *settings, const char *folder, struct catalog *catalog, struct error *err)
{
    uint64_t max_total = settings->snapshots.max_total, freed = 0;
    outbox_mark(settings->agent.dir, catalog);
    switch (retention_plan(catalog, max_total)) {
    case RETENTION_NO_MEMORY:
        return error_no_memory(err);
    case RETENTION_OUTRANKED:
        return error_set(err, CAUSE_EXISTS, "its rule already has as many worse snapshots as it keeps");
    case RETENTION_NO_ROOM:
        error_set(err, CAUSE_NO_SPACE,
                  "a snapshot of %s does not fit in snapshots.max_total (%s) beside those that are never removed, "
                  "such as %s",
                  size_text(catalog->entries[catalog->count - 1].bytes).text, size_text(max_total).text,
                  catalog->entries[catalog->count - 1].kind == SNAPSHOT_FLEET ? "this host's own, for another's sake"
                                                                              : "a rule's only one");
        return error_advise(err, "raise it, or move snapshots out of %s", folder);
    case RETENTION_FITS:
        break;
    }
    for (size_t i = 0; i < catalog->count; i++)
        freed += catalog->entries[i].gives_way ? catalog->entries[i].bytes : 0;
    /* A recovery has the only copy. It began above min_free, so the disk ends at most one snapshot below. */
    const struct catalog_entry *newest = &catalog->entries[catalog->count - 1];
    freed += newest->kind == SNAPSHOT_RECOVERED ? newest->bytes : 0;
    return check_free_space(settings, folder, 0, freed, err);
}

bool admission_forecast(const struct settings *settings, const char *folder, struct catalog *catalog,
                        struct candidate_snapshot candidate, struct error *err)
{
    json_t *manifest = json_pack("{ss s[{so}]}", "kind", snapshot_kind_name(candidate.kind), "firings", "rule",
                                 json_repaired_string(candidate.rule));
    bool is_entered = manifest && catalog_add(catalog, "", manifest, candidate.bytes);
    json_decref(manifest);
    if (!is_entered)
        return error_no_memory(err);
    bool fits = admission_may_write(settings, folder, candidate.bytes, err) &&
                admission_may_keep(settings, folder, catalog, err);
    catalog_remove_last(catalog);
    return fits;
}
