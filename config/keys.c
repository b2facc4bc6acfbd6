#include "config/keys.h"

#include "base/array.h"
#include "base/text.h"
#include "config/addresses.h"

#define AT(member) offsetof(struct settings, member)
#define IN_HOOK(member) offsetof(struct hook_settings, member)
#define RANGE(from, to) .least = (int64_t)(from), .most = (int64_t)(to)
#define TERABYTE (1024 * GIGABYTE)

static const char *const modes[] = {"circular", "memory", NULL};
static const char *const scopes[] = {"auto", "machine", "target", NULL};
const char *const collect_words[] = {"stacks", "heap", "dump:mini", "dump:heap", "dump:full", "none", NULL};

const struct key keys[] = {
    {"agent", "dir", KEY_PATH, AT(agent.dir), "", .help = "The folder for rings, limits, the log and snapshots"},
    {"agent", "ring_dir", KEY_PATH, AT(agent.ring_dir), "", .help = "Another folder for the circular files"},
    {"agent", "mode", KEY_WORD, AT(agent.mode), "circular", "Where history is kept: circular (files) or memory",
     .words = modes},
    {"agent", "target", KEY_NAMES, AT(agent.targets), "", .help = "Globs that name the processes to record"},
    {"agent", "max_processes", KEY_COUNT, AT(agent.max_processes), "16", "The most .NET processes attached at once",
     RANGE(1, 1024)},
    {"agent", "until", KEY_DATE, AT(agent.until), "never", .help = "A date at which recording ends for good"},
    {"agent", "sync", KEY_DURATION, AT(agent.sync), "5s", "How much history a power loss can take",
     RANGE(10 * MILLISECOND, DAY)},

    {"kernel", "enabled", KEY_CHOICE, AT(kernel.enabled), "auto", .help = "Whether kernel events are recorded"},
    {"kernel", "scope", KEY_WORD, AT(kernel.scope), "auto", "Whose kernel events: machine, target or auto",
     .words = scopes},
    {"kernel", "events", KEY_KERNEL_EVENTS, AT(kernel.events), "process, disk", .help = "Groups and native names"},
    {"kernel", "size", KEY_SIZE, AT(kernel.size), "128MB", "The kernel's circular file", RANGE(MEGABYTE, TERABYTE)},
    {"kernel", "memory", KEY_SIZE, AT(kernel.memory), "auto", "Buffer memory that the system may hold",
     RANGE(4 * KILOBYTE, 64 * GIGABYTE), .zero_word = "auto"},
    {"kernel", "buffer_size", KEY_SIZE, AT(kernel.buffer_size), "64KB", "One ETW buffer",
     RANGE(4 * KILOBYTE, 16 * MEGABYTE)},
    {"kernel", "stacks", KEY_SWITCH, AT(kernel.stacks), "no", .help = "Record call stacks with kernel events"},

    {"user", "provider", KEY_PROVIDERS, AT(user.providers), "", .help = "NAME[:KEYWORDS[:LEVEL[:ARGS]]] to record too"},
    {"user", "probe", KEY_PROBES, AT(user.probes), "", .help = "FILE:PROVIDER:NAME, a USDT probe to record"},
    {"user", "size", KEY_SIZE, AT(user.size), "128MB", "The applications' circular file", RANGE(MEGABYTE, TERABYTE)},
    {"user", "memory", KEY_SIZE, AT(user.memory), "auto", "Buffer memory that ETW or each .NET process may hold",
     RANGE(4 * KILOBYTE, 64 * GIGABYTE), .zero_word = "auto"},
    {"user", "buffer_size", KEY_SIZE, AT(user.buffer_size), "64KB", "One ETW buffer",
     RANGE(4 * KILOBYTE, 16 * MEGABYTE)},
    {"user", "paged", KEY_CHOICE, AT(user.paged), "auto", .help = "Take ETW buffers from paged memory"},
    {"user", "per_cpu", KEY_SWITCH, AT(user.per_cpu), "yes", .help = "Keep an ETW buffer for each CPU"},
    {"user", "manifest_cache", KEY_SWITCH, AT(user.manifest_cache), "yes",
     .help = "Keep ETW manifests for processes that die"},
    {"user", "stacks", KEY_CHOICE, AT(user.stacks), "auto", .help = "Record call stacks with application events"},
    {"user", "suspend", KEY_SWITCH, AT(user.suspend), "no", .help = "Make COMMAND's .NET programs wait for the agent"},

    {"causes", "record", KEY_WORDS, AT(causes.record), "auto", "What is recorded to explain a symptom",
     .words = record_words},
    {"causes", "sample_rate", KEY_COUNT, AT(causes.sample_rate), "49", "CPU samples a second", RANGE(1, 1000)},
    {"causes", "budget", KEY_PERCENT, AT(causes.budget), "3%",
     .help = "What the causes may cost, of the CPU that a target may use"},

    {"snapshots", "before", KEY_DURATION, AT(snapshots.before), "all", "Less history than this is a warning",
     RANGE(0, 3650 * DAY), .zero_word = "all"},
    {"snapshots", "after", KEY_DURATION, AT(snapshots.after), "5s", "How long to go on after a firing", RANGE(0, DAY)},
    {"snapshots", "cooldown", KEY_DURATION, AT(snapshots.cooldown), "5m", "The least time between a rule's snapshots",
     RANGE(0, 3650 * DAY)},
    {"snapshots", "max", KEY_RATE, AT(snapshots.max), "10/day", .help = "The most snapshots for each rule"},
    {"snapshots", "max_total", KEY_SIZE, AT(snapshots.max_total), "2GB", "Disk space for all snapshots together",
     RANGE(KILOBYTE, INT64_MAX)},
    {"snapshots", "min_free", KEY_SIZE, AT(snapshots.min_free), "1GB", "Disk space that is always left free",
     RANGE(0, INT64_MAX)},
    {"snapshots", "timeout", KEY_DURATION, AT(snapshots.timeout), "5s", "How long a step waits for a traced process",
     RANGE(10 * MILLISECOND, HOUR)},
    {"snapshots", "collect", KEY_WORDS, AT(snapshots.collect), "stacks", "What is taken of the process at a firing",
     .words = collect_words},
    {"snapshots", "hook", KEY_NAMES, AT(snapshots.hooks), "", .help = "Hooks to run after every snapshot"},

    {"triggers", "script", KEY_SCRIPTS, AT(triggers.scripts), "", .help = "A Lua file or a recipe's name"},
    {"triggers", "memory", KEY_SIZE, AT(triggers.memory), "64MB", "Memory for one script",
     RANGE(MEGABYTE, 64 * GIGABYTE)},
    {"triggers", "timeout", KEY_DURATION, AT(triggers.timeout), "1s", "Time for one call into a script",
     RANGE(MILLISECOND, HOUR)},
    {"triggers", "max_wait", KEY_DURATION, AT(triggers.max_wait), "5s", "How long a deadline waits for a silent stream",
     RANGE(0, HOUR)},
    {"triggers", "allow_read", KEY_PATHS, AT(triggers.allow_read), "",
     .help = "Globs that a script file may tail or attach"},

    {"fleet", "url", KEY_TEXT, AT(fleet.url), "", "A NATS server: tls://HOST or nats://HOST",
     .check = address_check_nats},
    {"fleet", "group", KEY_TEXT, AT(fleet.group), "", "The hosts that save together", .check = address_check_group},
    {"fleet", "name", KEY_TEXT, AT(fleet.name), "", .help = "This host's name in snapshots and messages"},
    {"fleet", "credentials", KEY_PATH, AT(fleet.credentials), "", .help = "A file with the credentials for NATS"},
    {"fleet", "ca", KEY_PATH, AT(fleet.ca), "", .help = "A PEM file with more authorities to trust"},
    {"fleet", "max", KEY_RATE, AT(fleet.max), "20/day", .help = "The most snapshots that other hosts may ask for"},

    {HOOK_SECTION, "command", KEY_COMMAND, IN_HOOK(command), "",
     .help = "A program and its arguments, run without a shell"},
    {HOOK_SECTION, "url", KEY_TEXT, IN_HOOK(url), "", "A webhook's address, or $NAME of a variable that holds it",
     .check = address_check_webhook, .has_secret_path = true},
    {HOOK_SECTION, "upload", KEY_TEXT, IN_HOOK(upload), "", "Where the pack goes: s3://BUCKET/PREFIX",
     .check = address_check_bucket},
    {HOOK_SECTION, "endpoint", KEY_TEXT, IN_HOOK(endpoint), "", "The upload's server, unless it is Amazon's",
     .check = address_check_endpoint},
    {HOOK_SECTION, "credentials", KEY_PATH, IN_HOOK(credentials), "", .help = "A file with the server's credentials"},
    {HOOK_SECTION, "ca", KEY_PATH, IN_HOOK(ca), "", .help = "A PEM file with the authorities to trust"},
    {HOOK_SECTION, "timeout", KEY_DURATION, IN_HOOK(timeout), "1m", "How long it may run, or an upload may stall",
     RANGE(MILLISECOND, DAY)},
    {HOOK_SECTION, "grace", KEY_DURATION, IN_HOOK(grace), "20s", "How long an agent that is ending goes on delivering",
     RANGE(0, DAY)},
};
const size_t key_count = COUNT_OF(keys);

bool key_is_of_hook(const struct key *key)
{
    return strcmp(key->section, HOOK_SECTION) == 0;
}

bool key_repeats(const struct key *key)
{
    return key->type > KEY_COMMAND;
}

bool section_check(const char *section, struct error *err)
{
    struct suggestion suggestion = {.wanted = section};
    for (size_t i = 0; i < key_count; i++) {
        if (text_same(keys[i].section, section))
            return true;
        suggestion_offer(&suggestion, keys[i].section);
    }
    error_set(err, CAUSE_USAGE, "unknown section [%s]", section);
    if (suggestion.best)
        return error_advise(err, "did you mean [%s]?", suggestion.best);
    return error_advise(err, "the sections are agent, kernel, user, causes, snapshots, triggers, fleet and hook NAME");
}

static void advise_on_unknown_key(const char *section, const char *name, struct error *err)
{
    struct suggestion suggestion = {.wanted = name};
    struct buffer names = {0};
    const struct key *elsewhere = NULL;
    for (size_t i = 0; i < key_count; i++) {
        if (text_same(keys[i].section, section)) {
            suggestion_offer(&suggestion, keys[i].name);
            buffer_printf(&names, "%s%s", names.size ? ", " : "", keys[i].name);
        } else if (!elsewhere && text_same(keys[i].name, name)) {
            elsewhere = &keys[i];
        }
    }
    if (elsewhere)
        error_advise(err, "did you mean %s in [%s]?", elsewhere->name, elsewhere->section);
    else if (suggestion.best)
        error_advise(err, "did you mean %s?", suggestion.best);
    else
        error_advise(err, "its keys are %s", buffer_text(&names));
    buffer_free(&names);
}

const struct key *key_find(const char *section, const char *name, struct error *err)
{
    if (!section_check(section, err))
        return NULL;
    for (size_t i = 0; i < key_count; i++) {
        if (text_same(keys[i].section, section) && text_same(keys[i].name, name))
            return &keys[i];
    }
    error_set(err, CAUSE_USAGE, "unknown key \"%s\" in [%s]", name, section);
    advise_on_unknown_key(section, name, err);
    return NULL;
}
