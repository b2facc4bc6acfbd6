#include "cli/arguments.h"
#include "base/array.h"
#include "base/text.h"
#include "cli/help.h"
#include <stdlib.h>
#include <uv.h>

enum shared_index {
    SHARED_SCRIPT,
    SHARED_PARAM,
    SHARED_TARGET,
    SHARED_PID,
    SHARED_PROVIDER,
    SHARED_DIR,
    SHARED_CONFIG,
    SHARED_SETTING,
    SHARED_JSON,
    SHARED_COUNT
};

const struct shared_option shared_options[SHARED_COUNT + 1] = {
    [SHARED_SCRIPT] = {TAKES_SCRIPTS, {"eval", 'e', "LUA", "A script typed in place"}},
    [SHARED_PARAM] = {TAKES_SCRIPTS, {"set", 0, "[SCRIPT.]NAME=VALUE", "A value for a param, of one script or of all"}},
    [SHARED_TARGET] = {TAKES_RECORDING,
                       {"target", 0, "GLOB", "The processes with this name, or in container:GLOB or pod:GLOB"}},
    [SHARED_PID] = {TAKES_RECORDING, {"pid", 0, "N", "The process with this id"}},
    [SHARED_PROVIDER] = {TAKES_RECORDING, {"provider", 0, "SPEC", "Also record NAME[:KEYWORDS[:LEVEL[:ARGS]]]"}},
    [SHARED_DIR] = {TAKES_AGENT, {"dir", 0, "DIR", "The agent's folder (also FLIGHTREC_DIR)"}},
    [SHARED_CONFIG] = {TAKES_AGENT, {"config", 'c', "FILE", "Read settings from an INI file"}},
    [SHARED_SETTING] = {TAKES_AGENT, {"setting", 's', "SECTION.KEY=VALUE", "One setting, over the file's"}},
    [SHARED_JSON] = {TAKES_JSON, {"json", 0, NULL, "Print JSON"}},
};

/* What other tracing tools call `run`; and their options, each with its name here. */
static const char *const foreign_runs[] = {"record", "start", "collect", "trace", "attach", "monitor"};
static const char *const foreign_options[][2] = {
    {"p", "pid"},       {"process-id", "pid"},     {"n", "target"},
    {"name", "target"}, {"providers", "provider"}, {"duration", "for"},
};

struct parser {
    char **next;
    struct invocation *invocation;
    const char *dir;
    bool wants_help;
};

static bool add_pid(struct invocation *invocation, const char *text, struct error *err)
{
    char *end;
    unsigned long long pid = strtoull(text, &end, 10);
    if (text[0] < '0' || text[0] > '9' || *end || !pid || pid > INT32_MAX)
        return error_set(err, CAUSE_USAGE, "--pid takes a process id, not \"%s\"; for a name, use --target", text);
    if (!ARRAY_RESERVE(invocation->pids, invocation->pid_capacity, invocation->pid_count + 1))
        return error_no_memory(err);
    invocation->pids[invocation->pid_count++] = (uint32_t)pid;
    return true;
}

static bool apply_shared(struct parser *parser, enum shared_index index, const char *value, struct error *err)
{
    struct invocation *invocation = parser->invocation;
    switch (index) {
    case SHARED_SCRIPT:
        return string_list_add(&invocation->inline_scripts, value) || error_no_memory(err);
    case SHARED_PARAM:
        if (value[0] == '=' || !strchr(value, '='))
            return error_set(err, CAUSE_USAGE, "--set takes NAME=VALUE, such as limit=2s, not \"%s\"", value);
        return string_list_add(&invocation->params, value) || error_no_memory(err);
    case SHARED_TARGET:
        /* An unset shell variable must not turn one service into the whole machine. */
        if (!value[strspn(value, " \t,\"'")])
            return error_set(err, CAUSE_USAGE, "--target is empty; give a name, or leave it out for every process");
        return string_list_addf(&invocation->overrides, "agent.target=%s", value) || error_no_memory(err);
    case SHARED_PID:
        return add_pid(invocation, value, err);
    case SHARED_PROVIDER:
        return string_list_addf(&invocation->overrides, "user.provider=%s", value) || error_no_memory(err);
    case SHARED_DIR:
        parser->dir = value;
        return true;
    case SHARED_CONFIG:
        if (invocation->settings_file)
            return error_set(err, CAUSE_USAGE, "-c is given twice; use one file, and -s for what differs");
        invocation->settings_file = value;
        return true;
    case SHARED_SETTING:
        return string_list_add(&invocation->overrides, value) || error_no_memory(err);
    default:
        invocation->json = true;
        return true;
    }
}

/* Whether the word is this option; *attached is then the value within the word, if any. */
static bool is_option(const struct option_spec *option, const char *word, const char **attached)
{
    size_t length = strlen(option->name);
    if (word[1] != '-') {
        *attached = word[2] ? word + 2 : NULL;
        return word[1] == option->letter;
    }
    if (strncmp(word + 2, option->name, length) != 0)
        return false;
    *attached = word[2 + length] == '=' ? word + 3 + length : NULL;
    return *attached || !word[2 + length];
}

static bool take_value(struct parser *parser, const struct option_spec *option, const char *word, const char **value,
                       struct error *err)
{
    if (!option->value) {
        if (*value)
            return error_set(err, CAUSE_USAGE, "--%s takes no value", option->name);
        *value = "";
    } else if (!*value) {
        if (!*parser->next)
            return error_set(err, CAUSE_USAGE, "%s needs a value: %s", word, option->value);
        *value = *parser->next++;
    }
    return true;
}

/* The command's option that is called so elsewhere, or NULL. A letter may have its value attached. */
static const char *translate_option(const struct subcommand *subcommand, const char *word)
{
    for (size_t i = 0; i < COUNT_OF(foreign_options); i++) {
        const char *foreign = foreign_options[i][0], *own = foreign_options[i][1], *value;
        if (!is_option(&(struct option_spec){foreign, foreign[1] ? '\0' : foreign[0], NULL, NULL}, word, &value))
            continue;
        for (const struct option_spec *option = subcommand->options; option && option->name; option++)
            if (strcmp(option->name, own) == 0)
                return own;
        for (enum shared_index each = 0; each < SHARED_COUNT; each++)
            if ((subcommand->takes & shared_options[each].group) && strcmp(shared_options[each].spec.name, own) == 0)
                return own;
    }
    return NULL;
}

static bool parse_option(struct parser *parser, const char *word, struct error *err)
{
    const struct subcommand *subcommand = parser->invocation->subcommand;
    struct suggestion suggestion = {.wanted = word + strspn(word, "-")};
    const char *value;
    for (size_t i = 0; subcommand->options && subcommand->options[i].name && i < MAX_OWN_OPTIONS; i++) {
        if (is_option(&subcommand->options[i], word, &value))
            return take_value(parser, &subcommand->options[i], word, &value, err) &&
                   (string_list_add(&parser->invocation->own[i], value) || error_no_memory(err));
        suggestion_offer(&suggestion, subcommand->options[i].name);
    }
    for (enum shared_index i = 0; i < SHARED_COUNT; i++) {
        /* Every command takes --dir, so that an alias or a wrapper can always give it. */
        if (!(subcommand->takes & shared_options[i].group) && i != SHARED_DIR)
            continue;
        if (is_option(&shared_options[i].spec, word, &value))
            return take_value(parser, &shared_options[i].spec, word, &value, err) &&
                   apply_shared(parser, i, value, err);
        suggestion_offer(&suggestion, shared_options[i].spec.name);
    }
    error_set(err, CAUSE_USAGE, "`%s` has no option %s", subcommand->name, word);
    const char *translated = translate_option(subcommand, word), *meant = translated ? translated : suggestion.best;
    return meant ? error_advise(err, "did you mean --%s?", meant)
                 : error_advise(err, "see `flightrec %s --help`", subcommand->name);
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool parse_words(struct parser *parser, struct error *err)
{
    struct invocation *invocation = parser->invocation;
    bool options_ended = false;
    while (*parser->next && !parser->wants_help) {
        const char *word = *parser->next++;
        if (options_ended || word[0] != '-' || !word[1]) {
            if (!string_list_add(&invocation->operands, word))
                return error_no_memory(err);
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
            if (invocation->subcommand->takes & TAKES_COMMAND) {
                invocation->command = parser->next;
                return *parser->next || error_set(err, CAUSE_USAGE, "-- must be followed by the command to run");
            }
        } else if (is_help(word)) {
            parser->wants_help = true;
        } else if (!parse_option(parser, word, err)) {
            return false;
        }
    }
    return true;
}

/* The option that a word given as a script lacks, where its look tells. */
static const char *missing_option(const struct subcommand *subcommand, const char *word)
{
    static const char *const logs[] = {"*.jsonl", "*.etl", "*.nettrace", "*.dat", "*.zip", "latest"};
    if (glob_match("*.lua", word) || strchr(word, '('))
        return NULL;
    size_t name_size = strcspn(word, "=/\\");
    if (word[name_size] == '=')
        return memchr(word, '.', name_size) ? "-s" : "--set";
    for (size_t i = 0; i < COUNT_OF(logs) && strstr(subcommand->operands, "--from"); i++)
        if (glob_match(logs[i], word))
            return "--from";
    if ((subcommand->takes & TAKES_COMMAND) &&
        (strcmp(word, "dotnet") == 0 || glob_match("*.dll", word) || glob_match("*.exe", word)))
        return "--";
    return glob_match("*.ini", word) ? "-c" : NULL;
}

static bool check_scripts(const struct invocation *invocation, struct error *err)
{
    for (size_t i = 0; (invocation->subcommand->takes & TAKES_SCRIPTS) && i < invocation->operands.count; i++) {
        const char *word = invocation->operands.items[i], *option = missing_option(invocation->subcommand, word);
        if (option)
            return error_set(err, CAUSE_USAGE, "%s is not a script; put %s before it", word, option);
    }
    return true;
}

static bool check_operands(const struct invocation *invocation, struct error *err)
{
    const struct subcommand *subcommand = invocation->subcommand;
    if (invocation->operands.count < subcommand->min_operands)
        error_set(err, CAUSE_USAGE, "`%s` needs %s", subcommand->name, subcommand->operands);
    else if (invocation->operands.count > subcommand->max_operands)
        error_set(err, CAUSE_USAGE, "`%s` does not expect \"%s\"", subcommand->name,
                  invocation->operands.items[subcommand->max_operands]);
    else
        return true;
    return subcommand->example && error_advise(err, "for example: %s", subcommand->example);
}

/* --dir wins over -s, and -s over FLIGHTREC_DIR, which wins over the file. */
static bool load_settings(struct parser *parser, struct error *err)
{
    struct invocation *invocation = parser->invocation;
    char inherited[4096]; /* Through libuv, which gives UTF-8 on Windows too. */
    size_t size = sizeof inherited;
    const char *dir = parser->dir || uv_os_getenv("FLIGHTREC_DIR", inherited, &size) != 0 ? parser->dir : inherited;
    for (size_t i = 0; !parser->dir && i < invocation->overrides.count; i++)
        if (glob_match("agent.dir=*", invocation->overrides.items[i]))
            dir = NULL;
    if (dir && (*dir || parser->dir) && !string_list_addf(&invocation->overrides, "agent.dir=%s", dir))
        return error_no_memory(err);
    struct settings_input input = {.file = invocation->settings_file, .overrides = &invocation->overrides};
    return settings_load(&input, &invocation->settings, err);
}

static bool is_foreign_run(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(foreign_runs); i++)
        if (strcmp(name, foreign_runs[i]) == 0)
            return true;
    return false;
}

static const struct subcommand *find_subcommand(const char *name, struct error *err)
{
    struct suggestion suggestion = {.wanted = name};
    for (const struct subcommand *const *each = subcommands; *each; each++) {
        if (strcmp((*each)->name, name) == 0)
            return *each;
        if ((*each)->section != HELP_HIDDEN)
            suggestion_offer(&suggestion, (*each)->name);
    }
    error_set(err, CAUSE_USAGE, "there is no command \"%s\"", name);
    if (is_foreign_run(name))
        error_advise(err, "did you mean `run`? It records until it is stopped, as in `flightrec run triage --pid N`");
    else if (suggestion.best)
        error_advise(err, "did you mean `%s`?", suggestion.best);
    else
        error_advise(err, "`flightrec --help` lists them");
    return NULL;
}

/* How many words the shared option at `words` takes up; 0 when it is none. */
static int shared_option_length(char **words)
{
    const char *attached;
    for (size_t i = 0; words[0] && words[0][0] == '-' && words[0][1] && i < SHARED_COUNT; i++)
        if (is_option(&shared_options[i].spec, words[0], &attached))
            return shared_options[i].spec.value && !attached && words[1] ? 2 : 1;
    return 0;
}

/* Makes `--dir D status` read as `status --dir D`. False when no word follows the options. */
static bool bring_command_forward(char **words)
{
    size_t position = 0;
    for (int length; (length = shared_option_length(words + position));)
        position += (size_t)length;
    char *command = words[position];
    if (!command)
        return false;
    memmove(words + 1, words, position * sizeof *words);
    words[0] = command;
    return true;
}

bool invocation_parse(int argc, char **argv, struct invocation *out, struct error *err)
{
    if (argc < 2 || !bring_command_forward(argv + 1))
        return error_set(err, CAUSE_USAGE, "no command was given; `flightrec --help` lists them");
    struct parser parser = {.next = argv + 2, .invocation = out};
    const char *name = strcmp(argv[1], "--version") == 0 ? "version" : argv[1];
    if (is_help(name) || strcmp(name, "help") == 0) {
        if (argc == 2) {
            help_print_overview();
            return true;
        }
        name = argv[2];
        parser.wants_help = true;
    }
    out->subcommand = find_subcommand(name, err);
    if (!out->subcommand || !parse_words(&parser, err))
        return false;
    if (parser.wants_help) {
        help_print_subcommand(out->subcommand);
        out->subcommand = NULL;
        return true;
    }
    return check_operands(out, err) && check_scripts(out, err) &&
           (!(out->subcommand->takes & TAKES_AGENT) || load_settings(&parser, err));
}

void invocation_free(struct invocation *invocation)
{
    string_list_free(&invocation->operands);
    for (size_t i = 0; i < MAX_OWN_OPTIONS; i++)
        string_list_free(&invocation->own[i]);
    string_list_free(&invocation->overrides);
    string_list_free(&invocation->inline_scripts);
    string_list_free(&invocation->params);
    settings_free(&invocation->settings);
    free(invocation->pids);
}

const struct string_list *invocation_values(const struct invocation *invocation, const char *name)
{
    static const struct string_list none;
    const struct option_spec *options = invocation->subcommand->options;
    for (size_t i = 0; options && options[i].name && i < MAX_OWN_OPTIONS; i++)
        if (strcmp(options[i].name, name) == 0)
            return &invocation->own[i];
    return &none;
}

const char *invocation_option(const struct invocation *invocation, const char *name)
{
    const struct string_list *values = invocation_values(invocation, name);
    return values->count ? values->items[values->count - 1] : NULL;
}

bool invocation_script_names(const struct invocation *invocation, struct string_list *names, struct error *err)
{
    return (string_list_merge(names, &invocation->settings.triggers.scripts) &&
            string_list_merge(names, &invocation->operands)) ||
           error_no_memory(err);
}

bool invocation_has_targets(const struct invocation *invocation)
{
    return invocation->command || invocation->pid_count || invocation->settings.agent.targets.count;
}
