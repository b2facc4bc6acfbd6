/* These talk to the servers themselves, so they work on a machine with no agent too. */
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/fleet_actions.h"
#include "cli/output.h"
#include "control/client.h"

static const struct hook_settings *find_upload_hook(const struct settings *settings)
{
    for (size_t i = 0; i < settings->hook_count; i++)
        if (settings->hooks[i].upload)
            return &settings->hooks[i];
    return NULL;
}

static bool add_overrides(const char *name, json_t *section, struct string_list *overrides)
{
    const char *key;
    const json_t *value;
    if (strcmp(name, "fleet") != 0 && !*json_text_of(section, "upload"))
        return true;
    json_object_foreach (section, key, value)
        if (json_string_length(value) && !string_list_addf(overrides, "%s.%s=%s", name, key, json_string_value(value)))
            return false;
    return true;
}

/* Puts the running agent's addresses under the command's own overrides. With no agent nothing changes. */
static bool borrow_addresses(struct invocation *invocation, struct error *err)
{
    json_t *reply = control_ask(invocation->settings.agent.dir, json_pack("{ss}", "command", "settings"), err);
    if (!reply)
        return err->cause == CAUSE_NO_AGENT;
    struct string_list overrides = {0};
    const char *name;
    json_t *section;
    bool ok = true;
    json_object_foreach (reply, name, section)
        ok = ok && add_overrides(name, section, &overrides);
    ok = (ok && string_list_merge(&overrides, &invocation->overrides)) || error_no_memory(err);
    settings_free(&invocation->settings);
    ok = ok &&
         settings_load(&(struct settings_input){invocation->settings_file, &overrides}, &invocation->settings, err);
    string_list_free(&overrides);
    json_decref(reply);
    return ok;
}

static bool fetch(struct invocation *invocation, struct error *err)
{
    struct incident_id incident;
    if (invocation->operands.count != 2 || !incident_id_parse(invocation->operands.items[1], &incident))
        return error_set(err, CAUSE_USAGE,
                         "give an incident's id, which is 32 hexadecimal digits; `flightrec fleet "
                         "status`, a webhook's message and snapshot.json have it");
    if (!find_upload_hook(&invocation->settings) && !borrow_addresses(invocation, err))
        return false;
    const struct hook_settings *hook = find_upload_hook(&invocation->settings);
    if (!hook)
        return error_set(err, CAUSE_USAGE,
                         "packs are fetched from where the hosts upload them; give settings that "
                         "have a hook with `upload`, as with -c FILE");
    const char *folder = invocation_option(invocation, "output");
    return fleet_fetch(invocation, hook, &incident, folder ? folder : incident.text, err);
}

static bool act(struct invocation *invocation, struct error *err)
{
    const char *action = invocation->operands.items[0];
    bool is_status = strcmp(action, "status") == 0;
    if (strcmp(action, "fetch") == 0)
        return fetch(invocation, err);
    if ((!is_status && strcmp(action, "snapshot") != 0) || invocation->operands.count > 1)
        return error_set(err, CAUSE_USAGE, "write `fleet status`, `fleet snapshot` or `fleet fetch INCIDENT`");
    if (!invocation->settings.fleet.url && !borrow_addresses(invocation, err))
        return false;
    if (!invocation->settings.fleet.url)
        return error_set(err, CAUSE_USAGE,
                         "no agent in %s is in a group; give fleet.url and fleet.group, as with -c FILE",
                         invocation->settings.agent.dir);
    return (is_status ? fleet_show_hosts : fleet_save_all)(invocation, err);
}

static int run(struct invocation *invocation)
{
    struct error err = {0};
    return act(invocation, &err) ? EXIT_DONE : output_failure(&err);
}

static const struct option_spec options[] = {
    {"message", 'm', "REASON", "For `snapshot`: why it was taken"},
    {"output", 'o', "FOLDER", "For `fetch`: where the packs go; by default a folder named after the incident"},
    {0},
};

const struct subcommand fleet_command = {
    .name = "fleet",
    .section = HELP_CONTROL,
    .operands = "status|snapshot|fetch [INCIDENT]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "List the group's hosts, save them all now, or download an incident's packs",
    .details = "The servers are those in the settings, or else those of the running agent. `snapshot` prints the "
               "incident's id, and fails unless every running host has saved it within 30 s.",
    .example = "flightrec fleet snapshot -m 'checkout is slow again'",
    .takes = TAKES_AGENT | TAKES_JSON,
    .options = options,
    .run = run,
};
