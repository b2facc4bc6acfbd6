#include "incident/recovery.h"
#include "base/array.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "incident/crash.h"
#include "os/clock.h"
#include <stdlib.h>

/* Looking for room is cheap. A try that fails may have written a whole snapshot. */
#define SHORTEST_PAUSE SECOND
#define LONGEST_PAUSE_FOR_ROOM (30 * SECOND)
#define LONGEST_PAUSE_AFTER_FAILURE HOUR

struct waiting_crash {
    struct crash crash;
    int64_t due, pause;
    struct error obstacle;
};

struct recovery {
    struct incident_host *host;
    recovery_concluder *conclude;
    void *context;
    struct waiting_crash waiting[SESSION_MAX_ASIDE];
};

static void postpone(struct waiting_crash *waiting, const struct error *obstacle, bool has_written)
{
    waiting->obstacle = *obstacle;
    int64_t longest = has_written ? LONGEST_PAUSE_AFTER_FAILURE : LONGEST_PAUSE_FOR_ROOM;
    waiting->pause = GREATER(SHORTEST_PAUSE, LESSER(2 * waiting->pause, longest));
    waiting->due = clock_now() + waiting->pause;
}

void recovery_take_outcome(struct recovery *recovery, const struct draft *draft)
{
    struct waiting_crash *waiting = &recovery->waiting[draft->crash->plan.aside - 1];
    if (draft->folder)
        crash_free(&waiting->crash);
    else
        postpone(waiting, &draft->error, draft->end != 0);
}

struct incident *recovery_retry(struct recovery *recovery, int64_t *next)
{
    struct waiting_crash *first = NULL;
    for (struct waiting_crash *each = recovery->waiting; each < recovery->waiting + SESSION_MAX_ASIDE; each++)
        if (crash_exists(&each->crash) && (!first || each->due < first->due))
            first = each;
    int64_t now = clock_now();
    *next = !first ? TIME_NEVER : first->due > now ? first->due : now + SHORTEST_PAUSE;
    return first && first->due <= now ? incident_restore(recovery->host, &first->crash) : NULL;
}

void recovery_report(const struct recovery *recovery, struct string_list *problems)
{
    for (const struct waiting_crash *each = recovery->waiting; each < recovery->waiting + SESSION_MAX_ASIDE; each++)
        if (crash_exists(&each->crash))
            string_list_addf(problems, "The history before a crash (%s) is kept, and waits to be saved: %s.",
                             size_text(each->crash.bytes).text, each->obstacle.message);
}

static bool find(const struct recovery *recovery, unsigned aside, struct crash *out, struct error *err)
{
    crash_free(out);
    return crash_find(&recovery->host->collectors.session_host->plan, aside, recovery->host->store, out, err);
}

/* NULL when out of memory. */
static struct incident *save_now(struct recovery *recovery, const struct crash *crash)
{
    struct incident *incident = incident_restore(recovery->host, crash);
    if (incident)
        incident_write_now(incident);
    return incident;
}

static bool retry_at_start(struct recovery *recovery, unsigned aside, struct error *err)
{
    struct crash *crash = &recovery->waiting[aside - 1].crash;
    if (!find(recovery, aside, crash, err))
        return false;
    if (!crash_exists(crash))
        return true;
    struct incident *incident = save_now(recovery, crash);
    if (!incident)
        return error_no_memory(err);
    if (incident_draft(incident)->folder)
        recovery->conclude(recovery->context, incident);
    recovery_take_outcome(recovery, incident_draft(incident));
    incident_close(incident);
    return true;
}

/* As among recovered snapshots, the first of a crash loop stays, and the latest replaces the one before it. */
static bool set_aside(struct recovery *recovery, const struct crash *crash, const struct error *obstacle,
                      struct error *err)
{
    bool is_first = !crash_exists(&recovery->waiting[0].crash) && !crash_exists(&recovery->waiting[1].crash);
    unsigned aside = is_first ? 1 : SESSION_MAX_ASIDE;
    struct waiting_crash *waiting = &recovery->waiting[aside - 1];
    if (crash_exists(&waiting->crash))
        log_warning("the history of the crash before, which was waiting to be saved too, gives way to this one's");
    crash_discard(&waiting->crash);
    crash_set_aside(crash, aside);
    if (!find(recovery, aside, &waiting->crash, err))
        return false;
    waiting->pause = 0;
    postpone(waiting, obstacle, false);
    if (crash_exists(&waiting->crash))
        log_warning("the history before the crash is kept, and will be saved as soon as that is possible");
    return true;
}

static bool save_latest(struct recovery *recovery, const struct crash *crash, struct error *err)
{
    log_warning("the last agent here did not stop cleanly; saving the history that it left");
    struct incident *incident = save_now(recovery, crash);
    /* Not every history can be set aside, so a fault that may pass deserves a second try now. */
    if (incident && incident_draft(incident)->error.cause == CAUSE_FAILED) {
        log_warning("%s; trying once more", incident_draft(incident)->error.message);
        incident_close(incident);
        incident = save_now(recovery, crash);
    }
    if (!incident)
        return error_no_memory(err);
    const struct draft *draft = incident_draft(incident);
    bool ok = draft->error.cause != CAUSE_TOO_NEW || error_set(err, CAUSE_TOO_NEW, "%s", draft->error.message);
    if (ok)
        recovery->conclude(recovery->context, incident);
    ok = ok && (draft->folder || set_aside(recovery, crash, &draft->error, err));
    incident_close(incident);
    return ok;
}

bool recovery_open(struct incident_host *host, recovery_concluder *conclude, void *context, struct recovery **out,
                   struct error *err)
{
    struct recovery *recovery = *out = malloc(sizeof *recovery);
    if (!recovery)
        return error_no_memory(err);
    *recovery = (struct recovery){.host = host, .conclude = conclude, .context = context};
    for (unsigned aside = 1; aside <= SESSION_MAX_ASIDE; aside++)
        if (!retry_at_start(recovery, aside, err))
            return false;
    struct crash latest = {0};
    bool ok = find(recovery, 0, &latest, err) && (!crash_exists(&latest) || save_latest(recovery, &latest, err));
    crash_free(&latest);
    return ok;
}

void recovery_close(struct recovery *recovery)
{
    for (size_t i = 0; recovery && i < SESSION_MAX_ASIDE; i++)
        crash_free(&recovery->waiting[i].crash);
    free(recovery);
}
