#include "incident/crash.h"
#include "base/json.h"
#include "base/log.h"
#include "incident/journal.h"
#include "os/file.h"
#include <stdlib.h>

static char *journal_of(const struct session_plan *plan)
{
    return journal_path(plan->settings->agent.dir, session_plan_aside_name(plan));
}

bool crash_discard_journal(const struct session_plan *plan, struct error *err)
{
    char *path = journal_of(plan);
    bool removed = path ? path_remove(path, err) : error_no_memory(err);
    free(path);
    return removed;
}

static bool read_journal(struct crash *crash, const struct store *store, struct error *err)
{
    char *path = journal_of(&crash->plan);
    if (!path)
        return error_no_memory(err);
    crash->entries = journal_read(path, &crash->journal_fault);
    free(path);
    if (crash->journal_fault.cause == CAUSE_TOO_NEW)
        return error_set(err, CAUSE_TOO_NEW, "%s", crash->journal_fault.message);
    /* The agent may have died between a commit and the journal's next write. */
    for (size_t i = json_array_size(crash->entries); i-- > 0;)
        if (store_has_incident(store, json_text_of(json_array_get(crash->entries, i), "incident")))
            json_array_remove(crash->entries, i);
    return true;
}

bool crash_find(const struct session_plan *plan, unsigned aside, const struct store *store, struct crash *out,
                struct error *err)
{
    *out = (struct crash){.plan = *plan};
    out->plan.aside = aside;
    for (const struct session_type *const *each = platform_sessions; *each && out->count < MAX_SESSIONS; each++) {
        bool is_there = false;
        if ((!aside || (*each)->set_aside) && !(*each)->has_leftovers(*each, &out->plan, &is_there, err))
            return false;
        if (is_there)
            out->types[out->count++] = *each;
    }
    for (size_t i = 0; aside && i < out->count; i++)
        out->bytes += out->types[i]->leftovers_size(out->types[i], &out->plan);
    return read_journal(out, store, err) && (crash_exists(out) || crash_discard_journal(&out->plan, err));
}

bool crash_exists(const struct crash *crash)
{
    return crash->count || json_array_size(crash->entries) || crash->journal_fault.cause;
}

/* A session that is not opened this time would otherwise be recovered again at every start. */
void crash_discard(const struct crash *crash)
{
    struct error err;
    for (const struct session_type *const *type = crash->types; type < crash->types + crash->count; type++)
        if ((*type)->discard && !(*type)->discard(*type, &crash->plan, &err))
            log_warning("%s", err.message);
    if (crash_exists(crash) && !crash_discard_journal(&crash->plan, &err))
        log_warning("%s", err.message);
}

void crash_set_aside(const struct crash *crash, unsigned aside)
{
    struct session_plan new_plan = crash->plan;
    new_plan.aside = aside;
    char *from = journal_of(&crash->plan), *to = journal_of(&new_plan);
    struct error failure;
    if (!(from && to ? !path_exists(from) || path_rename(from, to, &failure) : error_no_memory(&failure)))
        log_error("the firings before the crash are lost: %s", failure.message);
    free(to);
    free(from);
    for (const struct session_type *const *type = crash->types; type < crash->types + crash->count; type++) {
        error_set(&failure, CAUSE_FAILED, "it cannot be kept beside a new session");
        if (!(*type)->set_aside || !(*type)->set_aside(*type, &crash->plan, aside, &failure))
            log_error("the %s session's history before the crash is lost: %s", (*type)->name, failure.message);
    }
}

void crash_free(struct crash *crash)
{
    json_decref(crash->entries);
    *crash = (struct crash){0};
}
