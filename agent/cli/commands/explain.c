#include "analysis/findings.h"
#include "cli/findings_screen.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "script/source.h"
#include <stdlib.h>

/* An analyser is read as a script is, but is never a recipe. */
static bool read_analysers(const struct string_list *paths, struct script_sources *out, struct error *err)
{
    for (size_t i = 0; i < paths->count; i++)
        if (!path_exists(paths->items[i]))
            return error_set(err, CAUSE_USAGE, "--analyser %s: there is no such file", paths->items[i]);
    return paths->count == 0 || script_sources_read(paths, &(struct string_list){0}, out, err);
}

static json_t *find_causes(struct input *input, const struct script_sources *sources, struct error *err)
{
    struct analyser *analysers = calloc(sources->count + 1, sizeof *analysers);
    struct walker *walker = walker_create(input);
    json_t *document = NULL;
    for (size_t i = 0; analysers && i < sources->count; i++)
        analysers[i] = (struct analyser){sources->items[i].label, sources->items[i].text};
    if (analysers && walker)
        document = findings_make(walker, analysers, sources->count, err);
    else
        error_no_memory(err);
    walker_free(walker);
    free(analysers);
    return document;
}

static bool explain_input(struct invocation *invocation, struct input *input, struct error *err)
{
    struct script_sources sources = {0};
    reading_show_passes(input, "Reading", FINDINGS_PASSES);
    json_t *document = read_analysers(invocation_values(invocation, "analyser"), &sources, err)
                           ? find_causes(input, &sources, err)
                           : NULL;
    script_sources_free(&sources);
    if (!document)
        return false;
    reading_clear_progress();
    if (invocation->json)
        output_json(document);
    else
        findings_screen_print(document);
    json_decref(document);
    return true;
}

static int run(struct invocation *invocation)
{
    return reading_run(invocation, explain_input);
}

const struct subcommand explain_command = {
    .name = "explain",
    .section = HELP_READ,
    .operands = "INPUT...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .summary = "Name the likely causes, best first, with evidence and what to do",
    .details = READING_INPUT_HELP READING_HOSTS_HELP,
    .example = "flightrec explain latest",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = (const struct option_spec[]){{"analyser", 0, "FILE", "Run this Lua analyser too; may be repeated"}, {0}},
    .run = run,
};
