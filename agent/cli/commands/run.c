#include "base/log.h"
#include "cli/output.h"
#include "cli/subcommand.h"
#include "config/cautions.h"
#include "os/service.h"
#include "recorder/launch.h"

static bool read_duration(const struct invocation *invocation, int64_t *out, struct error *err)
{
    const char *text = invocation_option(invocation, "for");
    if (text && !duration_parse(text, out, err))
        return error_wrap(err, "--for");
    return !text || *out ||
           error_set(err, CAUSE_USAGE, "--for must be longer than 0; leave it out to record until stopped");
}

static bool warn_of_settings(const struct settings *settings, struct error *err)
{
    struct string_list cautions = {0};
    bool ok = settings_list_cautions(settings, &cautions, err);
    for (size_t i = 0; i < cautions.count; i++)
        log_warning("%s", cautions.items[i]);
    string_list_free(&cautions);
    return ok;
}

static int record(void *context)
{
    struct invocation *invocation = context;
    struct error err = {0};
    struct string_list names = {0};
    struct recorder_options options = {
        .settings = &invocation->settings,
        .script_names = &names,
        .inline_scripts = &invocation->inline_scripts,
        .params = &invocation->params,
        .pids = invocation->pids,
        .pid_count = invocation->pid_count,
        .argv = invocation->command,
        .dry_run = invocation_option(invocation, "dry-run") != NULL,
    };
    int status = EXIT_DONE;
    if (!read_duration(invocation, &options.duration, &err) || !invocation_script_names(invocation, &names, &err) ||
        !warn_of_settings(&invocation->settings, &err) || !launch_run(&options, &status, &err)) {
        int usual = output_failure(&err);
        status = status ? status : usual;
    }
    string_list_free(&names);
    return status;
}

static int run(struct invocation *invocation)
{
    return service_main(record, invocation);
}

const struct subcommand run_command = {
    .name = "run",
    .section = HELP_RECORD,
    .operands = "[SCRIPT...] [-- COMMAND...]",
    .max_operands = SIZE_MAX,
    .summary = "Record in the foreground, and save a snapshot when a rule fires",
    .details = "SCRIPT is a Lua file or a recipe's name. With COMMAND, it and its descendants are recorded from their "
               "first event, and the agent ends with it and takes its exit status. With --pid, the agent ends after "
               "that process. With no target, the whole machine is recorded.\n"
               "COMMAND starts even if it cannot be recorded, and gets the signals that are sent to the agent; "
               "`stop` and --for leave it running. "
               "Pending snapshots are always finished first.",
    .example = "flightrec run -e 'on(\"Acme-Orders/Failed\", { code = 503 }):snapshot()' -- dotnet Orders.dll",
    .takes = TAKES_AGENT | TAKES_RECORDING | TAKES_SCRIPTS | TAKES_COMMAND,
    .options =
        (const struct option_spec[]){
            {"for", 0, "DURATION", "Stop after this long"},
            {"dry-run", 0, NULL, "Log firings, and save nothing"},
            {0},
        },
    .run = run,
};
