#include "cli/output.h"
#include "cli/planning.h"
#include "incident/crash.h"
#include "recorder/agent_folder.h"
#include "session/session.h"
#include "snapshot/store.h"

struct outcome {
    struct string_list removed, kept;
    int status;
};

static bool remove_unfinished(const struct settings *settings, struct outcome *outcome, struct error *err)
{
    size_t count;
    return store_remove_unfinished(settings->agent.dir, &count, err) &&
           (!count || string_list_addf(&outcome->removed, "%s unfinished snapshot(s)", count_text(count).text) ||
            error_no_memory(err));
}

static bool deal_with_history(const struct session_type *type, const struct session_plan *plan, bool discards,
                              struct outcome *outcome, struct error *err)
{
    bool was_left;
    if (!type->has_leftovers(type, plan, &was_left, err))
        return false;
    discards = discards && type->discard;
    if (discards && !type->discard(type, plan, err))
        return false;
    return !was_left ||
           string_list_addf(discards ? &outcome->removed : &outcome->kept, "the %s session's history%s", type->name,
                            plan->aside ? " of an earlier crash" : "") ||
           error_no_memory(err);
}

/* Each step is tried whatever became of the others. */
static void remove_leftovers(const struct session_plan *plan, bool discards_rings, struct outcome *outcome)
{
    struct error err;
    for (const struct inspector *const *inspector = platform_inspectors; *inspector; inspector++)
        if ((*inspector)->clean_up && !(*inspector)->clean_up(plan, &outcome->removed, &err))
            outcome->status = output_failure(&err);
    if (!remove_unfinished(plan->settings, outcome, &err))
        outcome->status = output_failure(&err);
    for (struct session_plan place = *plan; place.aside <= SESSION_MAX_ASIDE; place.aside++) {
        if (discards_rings && !crash_discard_journal(&place, &err))
            outcome->status = output_failure(&err);
        for (const struct session_type *const *type = platform_sessions; *type; type++)
            if ((!place.aside || (*type)->set_aside) &&
                !deal_with_history(*type, &place, discards_rings, outcome, &err))
                outcome->status = output_failure(&err);
    }
}

static void print_outcome(const struct outcome *outcome, bool as_json)
{
    if (as_json) {
        json_t *document =
            json_pack("{so so}", "removed", json_from_list(&outcome->removed), "kept", json_from_list(&outcome->kept));
        output_json(document);
        json_decref(document);
        return;
    }
    for (size_t i = 0; i < outcome->removed.count; i++)
        output_line("removed %s", outcome->removed.items[i]);
    for (size_t i = 0; i < outcome->kept.count; i++)
        output_line("kept %s, which the next start saves as a recovered snapshot", outcome->kept.items[i]);
    if (!outcome->removed.count && outcome->status == EXIT_DONE)
        output_line("nothing to remove");
}

static int clean_up(struct invocation *invocation, const struct session_plan *plan)
{
    struct file lock = {0};
    struct error err;
    /* Sessions can outlive their folder, and cleaning up must not make it again. */
    if (path_exists(plan->settings->agent.dir) && !agent_folder_lock(plan->settings, &lock, &err))
        return output_failure(&err);
    struct outcome outcome = {0};
    remove_leftovers(plan, invocation_option(invocation, "rings") != NULL, &outcome);
    file_close(&lock);
    print_outcome(&outcome, invocation->json);
    string_list_free(&outcome.removed);
    string_list_free(&outcome.kept);
    return outcome.status;
}

static int run(struct invocation *invocation)
{
    return planning_run(invocation, clean_up);
}

static const struct option_spec options[] = {
    {"rings", 0, NULL, "Also delete the rings, and with them the history before the crash"},
    {0},
};

const struct subcommand cleanup_command = {
    .name = "cleanup",
    .section = HELP_OPERATE,
    .summary = "Remove the sessions that a killed agent left behind",
    .details = "Only those of the agent's folder are touched, and not while that agent runs. Snapshots stay.",
    .example = "flightrec cleanup --dir /var/lib/flightrec",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = options,
    .run = run,
};
