#include "config/settings.h"

#include "base/array.h"
#include "base/text.h"
#include "config/addresses.h"
#include "config/ini_file.h"
#include "config/keys.h"
#include "config/quoting.h"
#include "os/platform.h"

#include <stdlib.h>
#include <uv.h>

#define MAX_HOOKS 64
#define RUNTIME_PROVIDER "Microsoft-Windows-DotNETRuntime"

/* Where a key was last given. Both are unset for a default. */
struct origin {
    unsigned line;
    bool is_override;
};

struct loading {
    struct settings *settings;
    const char *file;
    char *folder;
    char section[64];
    size_t record; /* 0 for the settings themselves, else 1 + the hook's index. */
    struct origin *origins;
    unsigned hook_lines[MAX_HOOKS];
};

static struct origin *origin_of(const struct loading *loading, size_t record, const struct key *key)
{
    return &loading->origins[record * key_count + (size_t)(key - keys)];
}

static bool store_defaults(void *record, bool is_hook, struct error *err)
{
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (key_is_of_hook(key) == is_hook && *key->initial && !key_store(key, record, key->initial, NULL, err))
            return false;
    }
    return true;
}

static bool add_hook(struct settings *settings, const char *name, struct error *err)
{
    if (settings->hook_count == MAX_HOOKS)
        return error_set(err, CAUSE_USAGE, "more than %d hooks", MAX_HOOKS);
    if (!settings->hooks && !(settings->hooks = calloc(MAX_HOOKS, sizeof *settings->hooks)))
        return error_no_memory(err);
    struct hook_settings *hook = &settings->hooks[settings->hook_count];
    if (!(hook->name = text_copy(name)))
        return error_no_memory(err);
    settings->hook_count++;
    return store_defaults(hook, true, err);
}

static bool enter_hook(struct loading *loading, const char *name, unsigned line, struct error *err)
{
    struct settings *settings = loading->settings;
    if (!*name || strlen(name) > 40 || strpbrk(name, ",;#[]\"'"))
        return error_set(err, CAUSE_USAGE, "a hook needs a plain name of up to 40 characters, as in [hook upload]");
    const struct hook_settings *hook = settings_find_hook(settings, name);
    if (!hook) {
        if (!add_hook(settings, name, err))
            return false;
        hook = &settings->hooks[settings->hook_count - 1];
        loading->hook_lines[settings->hook_count - 1] = line;
    }
    loading->record = 1 + (size_t)(hook - settings->hooks);
    return true;
}

static bool enter_section(void *context, const char *header, unsigned line, struct error *err)
{
    struct loading *loading = context;
    char *section = loading->section;
    text_put(section, sizeof loading->section, header);
    char *qualifier = section + strcspn(section, " \t.:");
    if (*qualifier)
        *qualifier++ = '\0';
    if (text_same(section, HOOK_SECTION))
        return enter_hook(loading, quoting_unwrap(quoting_trim(qualifier)), line, err);
    loading->record = 0;
    return section_check(header, err);
}

/* An empty list means every process, which nobody who writes the key intends. */
static bool check_target(const struct loading *loading, const struct key *key, struct error *err)
{
    const struct string_list *targets = &loading->settings->agent.targets;
    if (key != key_find("agent", "target", NULL) || (targets->count && !string_list_has(targets, "")))
        return true;
    return error_set(err, CAUSE_USAGE, "the value is missing; name a process, or leave the key out to record them all");
}

static bool assign(struct loading *loading, const char *name, const char *value, struct origin from, struct error *err)
{
    const struct key *key = key_find(loading->section, name, err);
    if (!key)
        return false;
    struct origin *before = origin_of(loading, loading->record, key);
    if (from.line && before->line && !key_repeats(key))
        return error_set(err, CAUSE_USAGE, "%s.%s is repeated: line %u sets it too; keep one of them", key->section,
                         key->name, before->line);

    void *record = loading->record ? (void *)&loading->settings->hooks[loading->record - 1] : loading->settings;
    bool adds = key->type == KEY_PROVIDERS || (from.is_override ? before->is_override : before->line != 0);
    if (!adds)
        key_clear(key, record);
    *before = from;
    return (key_store(key, record, value, from.is_override ? NULL : loading->folder, err) &&
            check_target(loading, key, err)) ||
           error_wrap(err, "%s.%s", key->section, key->name);
}

static bool take_entry(void *context, const char *name, const char *value, unsigned line, struct error *err)
{
    struct loading *loading = context;
    if (!loading->section[0])
        return error_set(err, CAUSE_USAGE, "\"%s\" comes before any section; put a line such as [agent] above it",
                         name);
    return assign(loading, name, value, (struct origin){.line = line}, err);
}

static bool load_file(struct loading *loading, struct error *err)
{
    char *whole = path_absolute(NULL, loading->file);
    loading->folder = whole ? path_folder(whole) : NULL;
    free(whole);
    if (!loading->folder)
        return error_no_memory(err);
    return ini_file_read(loading->file, &(struct ini_listener){loading, enter_section, take_entry}, err);
}

static bool apply_override_in_place(struct loading *loading, char *text, struct error *err)
{
    char *equals = strchr(text, '=');
    if (equals)
        *equals = '\0';
    char *dot = strrchr(text, '.');
    if (!equals || !dot)
        return error_set(err, CAUSE_USAGE, "write SECTION.KEY=VALUE, as in user.size=64MB");
    *dot = '\0';
    return enter_section(loading, quoting_trim(text), 0, err) &&
           assign(loading, quoting_trim(dot + 1), quoting_trim(equals + 1), (struct origin){.is_override = true}, err);
}

static bool apply_override(struct loading *loading, const char *text, struct error *err)
{
    char *copy = text_copy(text);
    bool ok = copy ? apply_override_in_place(loading, copy, err) : error_no_memory(err);
    free(copy);
    return ok || error_wrap(err, "setting \"%.*s\"", (int)LESSER(address_quotable_length(text), 200), text);
}

/* For a fault that shows only once everything is read. */
static bool blame_line(const struct loading *loading, unsigned line, struct error *err)
{
    return line ? error_wrap(err, "%s:%u", loading->file, line) : false;
}

static bool blame_key(const struct loading *loading, const char *section, const char *name, struct error *err)
{
    error_wrap(err, "%s.%s", section, name);
    return blame_line(loading, origin_of(loading, 0, key_find(section, name, NULL))->line, err);
}

static bool check_folder(const struct loading *loading, const char *name, const char *path, struct error *err)
{
    if (path_is_absolute(path))
        return true;
    error_set(err, CAUSE_USAGE, "%s is a Windows path; give one for this machine", path);
    return blame_key(loading, "agent", name, err);
}

static bool settle_folders(const struct loading *loading, struct error *err)
{
    struct settings *settings = loading->settings;
    if (!settings->agent.dir && !(settings->agent.dir = platform_state_folder(err)))
        return false;
    if (!settings->agent.ring_dir && !(settings->agent.ring_dir = text_copy(settings->agent.dir)))
        return error_no_memory(err);
    return check_folder(loading, "dir", settings->agent.dir, err) &&
           check_folder(loading, "ring_dir", settings->agent.ring_dir, err);
}

static bool settle_fleet(const struct loading *loading, struct error *err)
{
    struct settings *settings = loading->settings;
    if (!settings->fleet.url != !settings->fleet.group) {
        error_set(err, CAUSE_USAGE, "fleet.url and fleet.group go together; give both or neither");
        return blame_key(loading, "fleet", settings->fleet.url ? "url" : "group", err);
    }
    char host[UV_MAXHOSTNAMESIZE];
    if (!settings->fleet.name)
        settings->fleet.name = text_copy(uv_os_gethostname(host, &(size_t){sizeof host}) == 0 && *host ? host : "host");
    return settings->fleet.name || error_no_memory(err);
}

static bool check_hook(const struct hook_settings *hook, struct error *err)
{
    int actions = (hook->command.count > 0) + (hook->url != NULL) + (hook->upload != NULL);
    if (actions == 0)
        return error_set(err, CAUSE_USAGE, "[hook %s] has no command, url or upload; add one of them", hook->name);
    if (actions > 1)
        return error_set(err, CAUSE_USAGE,
                         "[hook %s] has more than one of command, url and upload; give each a "
                         "section of its own",
                         hook->name);
    if (hook->endpoint && !hook->upload)
        return error_set(err, CAUSE_USAGE, "[hook %s] has an endpoint, which is only for an upload", hook->name);
    if (hook->command.count && (hook->credentials || hook->ca))
        return error_set(err, CAUSE_USAGE, "[hook %s] is a command, which takes no credentials or ca", hook->name);
    return true;
}

static bool check_hooks(const struct loading *loading, struct error *err)
{
    const struct settings *settings = loading->settings;
    for (size_t i = 0; i < settings->hook_count; i++) {
        if (!check_hook(&settings->hooks[i], err))
            return blame_line(loading, loading->hook_lines[i], err);
    }
    for (size_t i = 0; i < settings->snapshots.hooks.count; i++) {
        if (!settings_check_hook(settings, settings->snapshots.hooks.items[i], err))
            return blame_key(loading, "snapshots", "hook", err);
    }
    return true;
}

bool settings_load(const struct settings_input *input, struct settings *out, struct error *err)
{
    *out = (struct settings){0};
    struct loading loading = {.settings = out, .file = input->file};
    loading.origins = calloc((1 + MAX_HOOKS) * key_count, sizeof *loading.origins);
    if (!loading.origins)
        return error_no_memory(err);

    bool ok = store_defaults(out, false, err) && (!input->file || load_file(&loading, err));
    for (size_t i = 0; ok && input->overrides && i < input->overrides->count; i++)
        ok = apply_override(&loading, input->overrides->items[i], err);
    ok = ok && settle_folders(&loading, err) && settle_fleet(&loading, err) && check_hooks(&loading, err);
    free(loading.origins);
    free(loading.folder);
    if (!ok && err && err->cause != CAUSE_MEMORY)
        err->cause = CAUSE_USAGE;
    return ok;
}

void settings_free(struct settings *settings)
{
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (!key_is_of_hook(key))
            key_clear(key, settings);
        for (size_t i = 0; key_is_of_hook(key) && i < settings->hook_count; i++)
            key_clear(key, &settings->hooks[i]);
    }
    for (size_t i = 0; i < settings->hook_count; i++)
        free(settings->hooks[i].name);
    free(settings->hooks);
    *settings = (struct settings){0};
}

const struct hook_settings *settings_find_hook(const struct settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->hook_count; i++) {
        if (text_same(settings->hooks[i].name, name))
            return &settings->hooks[i];
    }
    return NULL;
}

bool settings_check_hook(const struct settings *settings, const char *name, struct error *err)
{
    if (settings_find_hook(settings, name))
        return true;
    struct suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < settings->hook_count; i++)
        suggestion_offer(&suggestion, settings->hooks[i].name);
    error_set(err, CAUSE_USAGE, "there is no hook named \"%s\"", name);
    if (suggestion.best)
        return error_advise(err, "did you mean %s?", suggestion.best);
    return error_advise(err, "add a section [hook %s] with its command to the settings", name);
}

static unsigned set_of(const struct string_list *list, const char *const *words, size_t count)
{
    unsigned set = 0;
    for (size_t i = 0; i < count; i++)
        set |= (unsigned)string_list_has(list, words[i]) << i;
    return set;
}

unsigned settings_collect(const struct settings *settings)
{
    return set_of(&settings->snapshots.collect, collect_words, COLLECT_KIND_COUNT);
}

bool collect_parse(const char *text, unsigned *set, struct error *err)
{
    struct settings trial = {0};
    bool ok = key_store(key_find("snapshots", "collect", NULL), &trial, text, NULL, err);
    *set |= settings_collect(&trial);
    settings_free(&trial);
    return ok;
}

/* GC, contention and exceptions are recorded unasked, but must stop with a cause that pauses for their sake. */
static bool add_default_provider(struct needs *needs, struct error *err)
{
    return needs_add_provider(needs, RUNTIME_PROVIDER ":0x1:4", false, err) &&
           (needs->paused & RECORD_BIT(RECORD_WAITS) ||
            needs_add_provider(needs, RUNTIME_PROVIDER ":0x4000:4", false, err)) &&
           (needs->paused & RECORD_BIT(RECORD_LOGS) ||
            needs_add_provider(needs, RUNTIME_PROVIDER ":0x8000:4", false, err));
}

bool settings_add_needs(const struct settings *settings, struct needs *needs, struct error *err)
{
    bool ok = add_default_provider(needs, err);
    for (size_t i = 0; ok && i < settings->user.providers.count; i++)
        ok = needs_add_provider(needs, settings->user.providers.items[i], false, err);
    for (size_t i = 0; ok && i < settings->kernel.events.count; i++)
        ok = needs_add_kernel(needs, settings->kernel.events.items[i], false, err);
    /* Another host's slow request may have its cause here. */
    needs->explaining |= settings->fleet.url ? CAUSES_OF_A_DELAY : 0;
    needs->causes = set_of(&settings->causes.record, record_words, RECORD_KIND_COUNT) |
                    (string_list_has(&settings->causes.record, "auto") ? needs->explaining : 0);
    needs->sample_rate = settings->causes.sample_rate;
    if (settings->user.stacks != CHOICE_AUTO)
        needs->user_stacks = settings->user.stacks == CHOICE_YES;
    needs->refuses_stacks = settings->user.stacks == CHOICE_NO;
    return ok;
}
