#include "recorder/incident.h"
#include "base/array.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "recorder/losses.h"
#include <stdlib.h>

/* Past these, only each rule's first firing is still listed, or listed with its evidence. */
#define MAX_FIRINGS 1000
#define MAX_FIRINGS_WITH_EVIDENCE 50
#define NOTABLE_CLOCK_CHANGE SECOND

struct incident *incident_create(struct incidents *incidents, enum snapshot_kind kind, const struct firing *firing)
{
    struct incident *incident = calloc(1, sizeof *incident);
    if (!incident)
        return NULL;
    incident->incidents = incidents;
    incident->kind = kind;
    incident->due = time_add(firing->time, firing->options.after);
    if (incident_add_firing(incident, firing))
        return incident;
    incident_free(incident);
    return NULL;
}

static bool has_rule(const struct incident *incident, const char *rule)
{
    for (size_t i = 0; i < incident->firing_count; i++)
        if (strcmp(incident->firings[i].rule, rule) == 0)
            return true;
    return false;
}

bool incident_add_firing(struct incident *incident, const struct firing *firing)
{
    struct firing listed = *firing;
    if (incident->firing_count >= MAX_FIRINGS_WITH_EVIDENCE && has_rule(incident, firing->rule)) {
        if (incident->firing_count >= MAX_FIRINGS) {
            incident->firings_left_out++;
            return true;
        }
        listed.evidence = NULL;
    }
    if (!ARRAY_RESERVE(incident->firings, incident->firing_capacity, incident->firing_count + 1))
        return false;
    if (firing_copy(&listed, &incident->firings[incident->firing_count])) {
        incident->firing_count++;
        return true;
    }
    firing_free(&incident->firings[incident->firing_count]);
    return false;
}

void incident_take_capture(struct incident *incident, struct capture *capture)
{
    for (int kind = 0; kind < SESSION_KIND_COUNT; kind++)
        coverage_merge(&incident->coverage[kind], &capture->coverage[kind]);
    string_list_merge(&incident->warnings, &capture->warnings);
    string_list_free(&capture->warnings);
    if (capture->error.cause && !incident->error.cause)
        incident->error = capture->error;
}

static void review_history(struct incident *incident, enum session_kind kind)
{
    const struct coverage *coverage = &incident->coverage[kind];
    const struct firing *furthest = NULL;
    int64_t wanted = coverage->first;
    for (const struct firing *firing = incident->firings; firing < incident->firings + incident->firing_count;
         firing++) {
        int64_t start = firing->options.before ? firing->time - firing->options.before : TIME_NEVER;
        if (coverage->wrapped)
            start = LESSER(start, firing->earliest ? firing->earliest : firing->time);
        if (start < wanted) {
            wanted = start;
            furthest = firing;
        }
    }
    if (!furthest)
        return;
    const char *name = session_kind_name(kind);
    struct unit_text held = duration_text(GREATER(furthest->time - coverage->first, 0));
    struct unit_text expected = duration_text(furthest->time - wanted);
    if (coverage->wrapped)
        string_list_addf(&incident->warnings,
                         "The %s session holds only %s of history before %s fired, where %s was wanted. Raise %s.size, "
                         "or record less.",
                         name, held.text, furthest->rule, expected.text, name);
    else
        string_list_addf(&incident->warnings,
                         "The %s session holds only %s of history before %s fired, where %s was wanted, since "
                         "recording had just begun.",
                         name, held.text, furthest->rule, expected.text);
}

static void review_loss(struct incident *incident, enum session_kind kind)
{
    for (enum loss_place place = 0; place < LOSS_TAP; place++)
        if (incident->coverage[kind].lost[place])
            string_list_addf(&incident->warnings, "The %s session lost %s events (at the %s). %s",
                             session_kind_name(kind), count_text(incident->coverage[kind].lost[place]).text,
                             loss_place_name(place), loss_advice(place));
}

void incident_review(struct incident *incident)
{
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        if (incident->coverage[kind].present) {
            review_history(incident, kind);
            review_loss(incident, kind);
        }
    }
    if (incident->firings_left_out)
        string_list_addf(&incident->warnings, "%s more firings joined this snapshot and are not listed.",
                         count_text(incident->firings_left_out).text);
    int64_t change = clock_wall() - clock_now();
    if (llabs(change) > NOTABLE_CLOCK_CHANGE)
        string_list_addf(&incident->warnings,
                         "The machine's clock has been set %s by %s since the agent started. The times here follow the "
                         "clock as it was.",
                         change > 0 ? "forward" : "back", duration_text(llabs(change)).text);
}

void incident_commit(struct incident *incident)
{
    struct store *store = incident->incidents->store;
    int64_t timeout = incident->incidents->recorder->settings->snapshots.timeout;
    char *unfinished = incident->folder;
    incident->folder = NULL;
    if (!incident->error.cause &&
        snapshot_extras_write(&incident->extras, unfinished, timeout, &incident->warnings, &incident->error)) {
        struct snapshot_summary summary = {
            .kind = incident->kind,
            .end = incident->end,
            .firings = incident->firings,
            .firing_count = incident->firing_count,
            .warnings = &incident->warnings,
        };
        memcpy(summary.coverage, incident->coverage, sizeof summary.coverage);
        incident->folder = store_commit(store, unfinished, &summary, &incident->error);
    } else {
        store_abandon(store, unfinished);
    }
    free(unfinished);
}

void incident_free(struct incident *incident)
{
    for (size_t i = 0; i < incident->firing_count; i++)
        firing_free(&incident->firings[i]);
    free(incident->firings);
    free(incident->waiters);
    free(incident->folder);
    string_list_free(&incident->warnings);
    string_list_free(&incident->failed_hooks);
    snapshot_extras_free(&incident->extras);
    free(incident);
}
