#include "base/array.h"
#include "base/text.h"
#include "cli/service_options.h"
#include "os/platform.h"
#include "os/run_program.h"
#include "os/service.h"
#include <stdio.h>
#include <stdlib.h>

/* A setting whose values are paths. The service has another working folder, so it gets them as they were resolved. */
struct path_setting {
    const char *key;
    char *const *values;
    size_t count;
};

static bool add_pair(struct string_list *arguments, const char *option, const char *value)
{
    return string_list_add(arguments, option) && string_list_add(arguments, value);
}

static bool add_each(struct string_list *arguments, const char *option, const struct string_list *values)
{
    for (size_t i = 0; i < values->count; i++)
        if (!add_pair(arguments, option, values->items[i]))
            return false;
    return true;
}

static bool sets_key(const char *override, const char *key)
{
    override += strspn(override, " \t");
    return glob_match_part(key, override, strcspn(override, " \t="));
}

static bool add_resolved(struct string_list *arguments, struct path_setting *setting)
{
    for (; setting->count > 0; setting->count--)
        if (!string_list_add(arguments, "-s") ||
            !string_list_addf(arguments, "%s=%s", setting->key, *setting->values++))
            return false;
    return true;
}

static bool add_overrides(struct string_list *arguments, const struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    struct path_setting paths[] = {
        {"agent.dir", NULL, 0},
        {"agent.ring_dir", &settings->agent.ring_dir, 1},
        {"fleet.credentials", &settings->fleet.credentials, 1},
        {"fleet.ca", &settings->fleet.ca, 1},
        {"user.probe", settings->user.probes.items, settings->user.probes.count},
        {"triggers.script", settings->triggers.scripts.items, settings->triggers.scripts.count},
        {"triggers.allow_read", settings->triggers.allow_read.items, settings->triggers.allow_read.count},
    };
    for (size_t i = 0; i < invocation->overrides.count; i++) {
        const char *override = invocation->overrides.items[i];
        size_t index = 0;
        while (index < COUNT_OF(paths) && !sets_key(override, paths[index].key))
            index++;
        if (index < COUNT_OF(paths) ? !add_resolved(arguments, &paths[index]) : !add_pair(arguments, "-s", override))
            return false;
    }
    return true;
}

/* What is no file is a recipe's name. */
static bool add_file(struct string_list *arguments, const char *name)
{
    char *path = path_exists(name) ? path_absolute(NULL, name) : text_copy(name);
    bool added = path && string_list_add(arguments, path);
    free(path);
    return added;
}

static bool make_command(const struct invocation *invocation, const char *verb, struct string_list *arguments,
                         struct error *err)
{
    char *program = path_of_program(err);
    if (!program)
        return false;
    bool made = add_pair(arguments, program, verb) && add_pair(arguments, "--dir", invocation->settings.agent.dir);
    free(program);
    if (invocation->settings_file)
        made = made && string_list_add(arguments, "-c") && add_file(arguments, invocation->settings_file);
    made = made && add_overrides(arguments, invocation) && add_each(arguments, "-e", &invocation->inline_scripts) &&
           add_each(arguments, "--set", &invocation->params);
    for (size_t i = 0; made && i < invocation->operands.count; i++)
        made = add_file(arguments, invocation->operands.items[i]);
    return made || error_no_memory(err);
}

/* A mistake is better found now than by a service that fails after its installer has left. */
static bool check_rules(const struct invocation *invocation, struct error *err)
{
    if (invocation->pid_count)
        return error_set(err, CAUSE_USAGE, "a pid does not outlast a restart; name the process with --target");
    struct string_list arguments = {0};
    struct program_end end;
    bool ran = make_command(invocation, "check", &arguments, err) &&
               run_program(&(struct program){.arguments = arguments.items}, &end, err);
    string_list_free(&arguments);
    return ran && (end.status == EXIT_DONE || error_set(err, end.status == EXIT_USAGE ? CAUSE_USAGE : CAUSE_FAILED,
                                                        "nothing was installed, since `flightrec check` fails"));
}

static bool print_service(const struct service_definition *definition, struct error *err)
{
    struct buffer text = {0};
    bool described = service_describe(definition, &text, err);
    if (described)
        fputs(buffer_text(&text), stdout);
    buffer_free(&text);
    return described;
}

/* The service may write nowhere else, so it could not make them itself. */
static bool make_folders(const struct string_list *folders, struct error *err)
{
    for (size_t i = 0; i < folders->count; i++)
        if (!folder_make_private(folders->items[i], err))
            return false;
    return true;
}

static bool install(const struct invocation *invocation, struct string_list *done, struct error *err)
{
    const struct settings *settings = &invocation->settings;
    struct string_list arguments = {0}, writable = {0};
    struct service_definition definition = {
        .name = service_name_of(invocation, err), .arguments = &arguments, .writable = &writable};
    bool ok = definition.name && check_rules(invocation, err) && make_command(invocation, "run", &arguments, err);
    if (ok &&
        !(string_list_add(&writable, settings->agent.dir) && string_list_add_once(&writable, settings->agent.ring_dir)))
        ok = error_no_memory(err);
    if (ok && invocation_option(invocation, "print"))
        ok = print_service(&definition, err);
    else if (ok && !platform_is_privileged())
        ok = error_set(err, CAUSE_DENIED, "installing a service takes root or an administrator; --print needs neither");
    else if (ok)
        ok = make_folders(&writable, err) && service_install(&definition, done, err);
    string_list_free(&arguments);
    string_list_free(&writable);
    return ok;
}

static int run(struct invocation *invocation)
{
    struct error err;
    struct string_list done = {0};
    return service_conclude(&done, install(invocation, &done, &err) ? NULL : &err);
}

static const struct option_spec options[] = {
    {"name", 0, "NAME", SERVICE_NAME_HELP},
    {"print", 0, NULL, "Print the service's definition and change nothing"},
    {0},
};

const struct subcommand install_command = {
    .name = "install",
    .section = HELP_OPERATE,
    .operands = "[SCRIPT...]",
    .max_operands = SIZE_MAX,
    .summary = "Run the agent as a service, now and after each boot",
    .details = "Takes the options of `run`, and checks them first. The service uses this program, the settings file "
               "and the scripts where they are now.",
    .example = "flightrec install -c /etc/flightrec.ini --target Orders slow-request",
    .takes = TAKES_AGENT | TAKES_RECORDING | TAKES_SCRIPTS,
    .options = options,
    .run = run,
};
