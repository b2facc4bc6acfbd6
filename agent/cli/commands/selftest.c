#include "cli/selftest/selftest.h"

#include "base/log.h"
#include "cli/output.h"
#include "cli/subcommand.h"
#include "os/platform.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

static char *make_folder(const char *parent, struct error *err)
{
    char temporary[4096], name[48];
    size_t size = sizeof temporary;
    uint64_t unique = 0;
    int status = parent ? 0 : uv_os_tmpdir(temporary, &size);
    if (status == 0)
        status = uv_random(NULL, NULL, &unique, sizeof unique, 0, NULL);
    if (status != 0) {
        error_from_uv(err, status, "naming a temporary folder");
        return NULL;
    }
    snprintf(name, sizeof name, "flightrec-selftest-%012" PRIx64, unique >> 16);
    char *folder = path_absolute(parent ? parent : temporary, name);
    if (folder ? folder_make_private(folder, err) : error_no_memory(err))
        return folder;
    free(folder);
    return NULL;
}

static void print_summary(const struct selftest *test, bool as_json)
{
    if (as_json) {
        json_t *document = json_pack("{sb sO}", "ok", !test->failures, "checks", test->results);
        output_json(document);
        json_decref(document);
    } else if (test->failures) {
        output_line("%s of %s checks failed; `flightrec doctor` may have the fix", count_text(test->failures).text,
                    count_text(json_array_size(test->results)).text);
    } else {
        output_line("flightrec works on this machine");
    }
}

static int run(struct invocation *invocation)
{
    struct error err;
    char *folder = make_folder(invocation_option(invocation, "in"), &err);
    if (!folder)
        return output_failure(&err);
    struct selftest test = {.folder = folder, .prints = !invocation->json, .results = json_array()};
    selftest_run_checks(&test);
    print_summary(&test, invocation->json);
    if (invocation_option(invocation, "keep"))
        log_info("the logs and snapshots are in %s", folder);
    else if (!path_remove(folder, &err))
        log_warning("%s", err.message);
    json_decref(test.results);
    free(folder);
    return test.failures ? EXIT_FAILED : EXIT_DONE;
}

const struct subcommand selftest_command = {
    .name = "selftest",
    .section = HELP_OPERATE,
    .summary = "Try the whole path on this machine: record, wrap, fire a rule, save and decode",
    .details = "It runs agents of its own in a temporary folder, with itself as their target, and leaves a running "
               "agent alone. On Windows it also tests each assumption about ETW that the documents leave open. "
               "FAIL makes the status 1; `fail` is a wrong assumption for which the agent has another way.",
    .example = "flightrec selftest",
    .takes = TAKES_JSON,
    .options =
        (const struct option_spec[]){
            {"in", 0, "FOLDER", "Make the temporary folder there, to try another disk"},
            {"keep", 0, NULL, "Keep the temporary folder"},
            {0},
        },
    .run = run,
};
