#include "incident/draft.h"
#include "base/array.h"
#include "base/json.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include <stdlib.h>

/* Past these, only each rule's first firing is still listed, or listed with its evidence. */
#define MAX_FIRINGS 1000
#define MAX_FIRINGS_WITH_EVIDENCE 50
#define NOTABLE_CLOCK_CHANGE SECOND

static bool has_rule(const struct draft *draft, const char *rule)
{
    for (size_t i = 0; i < draft->firing_count; i++)
        if (strcmp(draft->firings[i].rule, rule) == 0)
            return true;
    return false;
}

/* A rule's repeats may take half of the room, which leaves the rest for other rules' first firings. */
static bool take_evidence_room(struct draft *draft, const struct firing *firing)
{
    struct buffer text = {0};
    json_append_compact(&text, firing->evidence);
    const char *at = buffer_text(&text);
    uint64_t total = draft->evidence_memory + json_memory_for(&at, at + strlen(at));
    buffer_free(&text);
    bool fits = total <= MANIFEST_EVIDENCE_MEMORY / (has_rule(draft, firing->rule) ? 2 : 1);
    draft->evidence_memory = fits ? total : draft->evidence_memory;
    draft->evidence_left_out += !fits;
    return fits;
}

bool draft_add_firing(struct draft *draft, const struct firing *firing)
{
    struct firing listed = *firing;
    if (draft->firing_count >= MAX_FIRINGS_WITH_EVIDENCE && has_rule(draft, firing->rule)) {
        if (draft->firing_count >= MAX_FIRINGS) {
            draft->firings_left_out++;
            return true;
        }
        listed.evidence = NULL;
    }
    if (json_array_size(listed.evidence) && !take_evidence_room(draft, firing))
        listed.evidence = NULL;
    if (!ARRAY_RESERVE(draft->firings, draft->firing_capacity, draft->firing_count + 1))
        return false;
    if (firing_copy(&listed, &draft->firings[draft->firing_count])) {
        draft->firing_count++;
        return true;
    }
    firing_free(&draft->firings[draft->firing_count]);
    return false;
}

static void review_history(struct draft *draft, enum session_kind kind)
{
    const struct coverage *coverage = &draft->coverage[kind];
    const struct firing *furthest = NULL;
    int64_t wanted = coverage->first;
    for (const struct firing *firing = draft->firings; firing < draft->firings + draft->firing_count; firing++) {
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
        string_list_addf(&draft->warnings,
                         "The %s session holds only %s of history before %s fired, where %s was wanted. Raise %s.size, "
                         "or record less.",
                         name, held.text, furthest->rule, expected.text, name);
    else
        string_list_addf(&draft->warnings,
                         "The %s session holds only %s of history before %s fired, where %s was wanted, since "
                         "recording had just begun.",
                         name, held.text, furthest->rule, expected.text);
}

static void review_loss(struct draft *draft, enum session_kind kind)
{
    for (enum loss_place place = 0; place < LOSS_TAP; place++)
        if (draft->coverage[kind].lost[place])
            string_list_addf(&draft->warnings, "The %s session lost %s events (at the %s). %s", session_kind_name(kind),
                             count_text(draft->coverage[kind].lost[place]).text, loss_place_name(place),
                             loss_advice(place));
}

void draft_review(struct draft *draft)
{
    for (enum session_kind kind = 0; kind < SESSION_KIND_COUNT; kind++) {
        if (draft->coverage[kind].present) {
            review_history(draft, kind);
            review_loss(draft, kind);
        }
    }
    if (draft->firings_left_out)
        string_list_addf(&draft->warnings, "%s more firings joined this snapshot and are not listed.",
                         count_text(draft->firings_left_out).text);
    if (draft->evidence_left_out)
        string_list_addf(&draft->warnings, "%s firing(s) are listed without evidence, which was too large.",
                         count_text(draft->evidence_left_out).text);
    int64_t change = clock_wall() - clock_now();
    if (!draft->crash && llabs(change) > NOTABLE_CLOCK_CHANGE)
        string_list_addf(&draft->warnings,
                         "The machine's clock has been set %s by %s since the agent started. The times here follow the "
                         "clock as it was.",
                         change > 0 ? "forward" : "back", duration_text(llabs(change)).text);
}

void draft_free(struct draft *draft)
{
    for (size_t i = 0; i < draft->firing_count; i++)
        firing_free(&draft->firings[i]);
    free(draft->firings);
    json_decref(draft->owed);
    free(draft->folder);
    string_list_free(&draft->warnings);
}
