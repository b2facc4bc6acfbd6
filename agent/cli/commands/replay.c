#include "script/replay.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "cli/explanation.h"
#include "cli/output.h"
#include "cli/reading.h"
#include <stdio.h>
#include <stdlib.h>

struct tally {
    const struct invocation *invocation;
    uint64_t fired, suppressed;
};

static void print_line(json_t *object)
{
    if (object && json_dumpf(object, stdout, JSON_COMPACT | JSON_ENSURE_ASCII) == 0)
        putchar('\n');
    json_decref(object);
}

static void print_as_json(const struct firing *firing, enum limit_verdict verdict, bool with_evidence)
{
    print_line(json_pack("{ss ss ss sb so* sO*}", "time", timestamp_text(firing->time).text, "rule", firing->rule,
                         "reason", firing->reason, "suppressed", verdict != LIMIT_ALLOWED, "uncertain",
                         firing->uncertain ? json_true() : NULL, "evidence", with_evidence ? firing->evidence : NULL));
}

static void print_as_text(const struct firing *firing, enum limit_verdict verdict, bool with_evidence)
{
    static const char *const verdicts[] = {"", "  [suppressed by cooldown]", "  [suppressed by max]"};
    output_line("%s  %s  %s%s%s", timestamp_text(firing->time).text, firing->rule, firing->reason,
                firing->uncertain ? "  [uncertain]" : "", verdicts[verdict]);
    for (size_t i = 0; with_evidence && i < json_array_size(firing->evidence); i++) {
        char *event = json_dumps(json_array_get(firing->evidence, i), JSON_COMPACT);
        output_line("    %s", event ? event : "");
        free(event);
    }
}

static void on_fired(void *context, const struct firing *firing, enum limit_verdict verdict)
{
    struct tally *tally = context;
    *(verdict == LIMIT_ALLOWED ? &tally->fired : &tally->suppressed) += 1;
    bool with_evidence = invocation_option(tally->invocation, "evidence") != NULL;
    (tally->invocation->json ? print_as_json : print_as_text)(firing, verdict, with_evidence);
}

static void print_explanation(const struct invocation *invocation, json_t *rules)
{
    size_t index;
    const json_t *rule;
    if (invocation->json) {
        print_line(json_pack("{sO}", "rules", rules));
        return;
    }
    json_array_foreach (rules, index, rule) {
        output_line("%s", "");
        explanation_print(rule);
    }
}

static void summarise(const struct tally *tally, const struct input *input, const struct replay_outcome *outcome)
{
    if (outcome->explanation)
        print_explanation(tally->invocation, outcome->explanation);
    fflush(stdout);
    const struct string_list *warnings = input_warnings(input);
    for (size_t i = 0; i < warnings->count; i++)
        log_warning("%s", warnings->items[i]);
    uint64_t lost = input_lost(input, SESSION_KERNEL) + input_lost(input, SESSION_USER);
    if (lost)
        log_warning("%s events were lost while this was recorded, and no rule saw them", count_text(lost).text);
    if (invocation_has_targets(tally->invocation) && !outcome->has_target_events)
        log_warning("no event comes from a process that --target or --pid names; `flightrec show` lists the processes");
    if (!tally->invocation->json)
        log_info("%s events: %s fired, %s suppressed%s", count_text(outcome->events).text,
                 count_text(tally->fired).text, count_text(tally->suppressed).text,
                 tally->fired || outcome->explanation ? "" : "; --why explains each rule");
}

static int replay_input(const struct tally *tally, struct replay *replay, const char *name)
{
    struct error err = {0};
    struct input *input = NULL;
    struct replay_outcome outcome = {0};
    int status;
    if (input_open(name, tally->invocation->settings.agent.dir, &input, &err) &&
        replay_run(replay, input, &outcome, &err)) {
        summarise(tally, input, &outcome);
        status = outcome.has_faults || input_is_damaged(input) ? EXIT_FAILED : EXIT_DONE;
    } else {
        status = output_failure(&err);
    }
    json_decref(outcome.explanation);
    input_close(input);
    return status;
}

static bool check_arguments(const char *from, const struct script_sources *sources, struct error *err)
{
    if (!from)
        return error_set(err, CAUSE_USAGE, "say what to replay with --from INPUT, as in: --from latest");
    return sources->count > 0 || error_set(err, CAUSE_USAGE, "name a script or a recipe, or type a rule with -e");
}

static int run(struct invocation *invocation)
{
    struct tally tally = {.invocation = invocation};
    struct replay_request request = {
        .settings = &invocation->settings,
        .params = &invocation->params,
        .pids = invocation->pids,
        .pid_count = invocation->pid_count,
        .wants_explanation = invocation_option(invocation, "why") != NULL,
        .context = &tally,
        .fired = on_fired,
    };
    const char *from = invocation_option(invocation, "from");
    struct error err = {0};
    struct string_list names = {0};
    struct script_sources sources = {0};
    struct replay *replay = NULL;
    bool is_open = invocation_script_names(invocation, &names, &err) &&
                   script_sources_read(&names, &invocation->inline_scripts, &sources, &err) &&
                   check_arguments(from, &sources, &err) && replay_open(&request, &sources, &replay, &err);
    int status = is_open ? replay_input(&tally, replay, from) : output_failure(&err);
    replay_close(replay);
    script_sources_free(&sources);
    string_list_free(&names);
    return status;
}

static const struct option_spec options[] = {
    {"from", 0, "INPUT", "The events to run the rules over"},
    {"why", 0, NULL, "Afterwards, give each rule's counts and nearest miss"},
    {"evidence", 0, NULL, "Show the events behind each firing"},
    {0},
};

const struct subcommand replay_command = {
    .name = "replay",
    .section = HELP_RULES,
    .operands = "[SCRIPT...] --from INPUT",
    .max_operands = SIZE_MAX,
    .summary = "Show when rules would have fired on saved events",
    .details = "Nothing is saved and no hook runs; cooldown and max apply in event time. " READING_INPUT_HELP,
    .example = "flightrec replay slow-request --set limit=500ms --from latest",
    .takes = TAKES_AGENT | TAKES_RECORDING | TAKES_SCRIPTS | TAKES_JSON,
    .options = options,
    .run = run,
};
