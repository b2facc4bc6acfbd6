#include "base/text.h"
#include "cli/asking.h"
#include "cli/explanation.h"
#include <string.h>

/* Leaves only the rule of that name. */
static bool choose_rule(json_t *rules, const char *name, struct error *err)
{
    struct suggestion suggestion = {.wanted = name};
    size_t index;
    json_t *rule;
    json_array_foreach (rules, index, rule) {
        suggestion_offer(&suggestion, json_text_of(rule, "name"));
        if (strcmp(json_text_of(rule, "name"), name) != 0)
            continue;
        json_incref(rule);
        json_array_clear(rules);
        return json_array_append_new(rules, rule) == 0 || error_no_memory(err);
    }
    error_set(err, CAUSE_USAGE, "the agent has no rule named \"%s\"", name);
    return suggestion.best ? error_advise(err, "did you mean %s?", suggestion.best)
                           : error_advise(err, "`flightrec why` lists them all");
}

static void print_sentences(const char *prefix, const json_t *sentences)
{
    size_t index;
    const json_t *each;
    json_array_foreach (sentences, index, each) {
        output_line("%s", "");
        output_line("%s%s", prefix, json_is_string(each) ? json_string_value(each) : "");
    }
}

static int present(const struct invocation *invocation, json_t *reply)
{
    struct error err;
    json_t *rules = json_object_get(reply, "rules");
    if (invocation->operands.count && !choose_rule(rules, invocation->operands.items[0], &err))
        return output_failure(&err);
    if (invocation->json) {
        output_json(reply);
        return EXIT_DONE;
    }

    size_t index;
    const json_t *each;
    if (json_array_size(rules) == 0)
        output_line("The agent has no rules: it saves only on `flightrec snapshot`.");
    json_array_foreach (rules, index, each) {
        if (index)
            output_line("%s", "");
        explanation_print(each);
    }
    print_sentences("Problem: ", json_object_get(reply, "problems"));
    print_sentences("", json_object_get(reply, "notes")); /* They include the targets that match nothing. */
    return EXIT_DONE;
}

static int run(struct invocation *invocation)
{
    return asking_run(invocation, json_pack("{ss}", "command", "why"), present);
}

const struct subcommand why_command = {
    .name = "why",
    .section = HELP_RULES,
    .operands = "[RULE]",
    .max_operands = 1,
    .summary = "Explain why a rule has or has not fired",
    .details = "It gives the count at each step, the nearest miss and what was suppressed, and names a provider that "
               "was never seen, a field that never existed and a target that matches nothing.",
    .example = "flightrec why slow-request",
    .takes = TAKES_AGENT | TAKES_JSON,
    .run = run,
};
