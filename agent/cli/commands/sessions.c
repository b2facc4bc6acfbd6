#include "base/array.h"
#include "base/log.h"
#include "cli/output.h"
#include "cli/planning.h"

static struct unit_text amount(const json_t *session, const char *key, struct unit_text (*spell)(uint64_t))
{
    const json_t *value = json_object_get(session, key);
    return json_is_integer(value) ? spell((uint64_t)json_integer_value(value)) : (struct unit_text){"-"};
}

static void print_table(const json_t *sessions)
{
    int width = 4;
    size_t index;
    const json_t *session;
    json_array_foreach (sessions, index, session)
        width = GREATER(width, (int)strlen(json_text_of(session, "name")));
    output_line("%-*s  %-10s %-4s %8s %9s %12s", width, "NAME", "KIND", "OURS", "BUFFERS", "MEMORY", "LOST");
    json_array_foreach (sessions, index, session) {
        output_line("%-*s  %-10s %-4s %8s %9s %12s", width, json_text_of(session, "name"),
                    json_text_of(session, "kind"), json_is_true(json_object_get(session, "ours")) ? "yes" : "no",
                    amount(session, "buffers", count_text).text, amount(session, "memory", size_text).text,
                    amount(session, "lost", count_text).text);
        if (json_text_of(session, "detail")[0])
            output_line("    %s", json_text_of(session, "detail"));
    }
}

/* One back end's failure does not hide what the others can tell. */
static int survey(struct invocation *invocation, const struct session_plan *plan)
{
    struct error err;
    json_t *sessions = json_array();
    if (!sessions) {
        error_no_memory(&err);
        return output_failure(&err);
    }
    int status = EXIT_DONE;
    for (const struct inspector *const *inspector = platform_inspectors; *inspector; inspector++)
        if ((*inspector)->survey && !(*inspector)->survey(plan, sessions, &err))
            status = output_failure(&err);
    if (invocation->json)
        output_json(sessions);
    else if (json_array_size(sessions))
        print_table(sessions);
    else if (status == EXIT_DONE)
        log_info("there are no trace sessions on this machine");
    json_decref(sessions);
    return status;
}

static int run(struct invocation *invocation)
{
    return planning_run(invocation, survey);
}

const struct subcommand sessions_command = {
    .name = "sessions",
    .section = HELP_OPERATE,
    .summary = "List the machine's trace sessions, with their memory and loss",
    .details = "Other tools' sessions are listed too. OURS marks those of the agent's folder.",
    .example = "flightrec sessions",
    .takes = TAKES_AGENT | TAKES_JSON,
    .run = run,
};
