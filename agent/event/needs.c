#include "event/needs.h"

#include "base/array.h"
#include "base/guid.h"
#include "base/text.h"
#include "event/provider_arguments.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define LEVEL_VERBOSE 5
#define MAX_PROVIDER_NAME 256
#define TASKS_PROVIDER "System.Threading.Tasks.TplEventSource"

const char *const record_words[] = {"samples", "waits",   "calls", "logs", "allocations",
                                    "output",  "metrics", "auto",  "none", NULL};

/* Providers for which "all keywords" would hurt: the runtime's include forced collections and heap walks. */
static const struct guarded_provider {
    const char *name, *guid;
    uint64_t keywords;
    uint8_t level;
} guarded_providers[] = {
    /* GC, loader, JIT, contention, exceptions and threading. */
    {"Microsoft-Windows-DotNETRuntime", "e13c0d23-ccbc-4e12-931b-d9cc2eee27e4", 0x1C019, 4},
    /* Task transfers, tasks and activity ids. */
    {TASKS_PROVIDER, "2e5dba47-a3d2-4d16-8ee0-6671ffdcd7b5", 0x83, 4},
};

static const char *const kernel_groups[] = {"process", "sched",    "disk",    "file", "net",
                                            "memory",  "registry", "samples", "heap"};

/* Ends *rest at its next colon and returns that part, trimmed; "" when nothing is left. */
static char *take_part(char **rest)
{
    char *part = *rest + strspn(*rest, " \t");
    /* IIS's classic providers have names such as "IIS: WWW Server". */
    char *end = glob_match("IIS: *", part) ? part + strlen("IIS: ") : part;
    end += strcspn(end, ":");
    *rest = *end ? end + 1 : end;
    while (end > part && isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';
    return part;
}

static bool parse_keywords(const char *text, uint64_t *out, struct error *err)
{
    if (strcmp(text, "*") == 0 || strcmp(text, "-1") == 0) {
        *out = UINT64_MAX;
        return true;
    }
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 16);
    if (*end || errno || !isxdigit((unsigned char)text[*text == '+']))
        return error_set(err, CAUSE_USAGE, "the keywords \"%s\" are not a 64-bit hex mask such as 0x8001", text);
    return true;
}

static bool parse_level(const char *text, uint8_t *out, struct error *err)
{
    static const char *const names[] = {"LogAlways", "Critical", "Error", "Warning", "Informational", "Verbose"};
    char *end;
    long number = strtol(text, &end, 10);
    for (int level = 0; level <= LEVEL_VERBOSE; level++) {
        if (text_same(text, names[level]) || (!*end && LESSER(number, LEVEL_VERBOSE) == level)) {
            *out = level ? (uint8_t)level : LEVEL_VERBOSE; /* Asking for level 0 asks for every level. */
            return true;
        }
    }
    return error_set(err, CAUSE_USAGE, "the level \"%s\" is not 0 to 5, Critical, Error, Warning, %s", text,
                     "Informational or Verbose");
}

const struct provider_need *needs_find_provider(const struct needs *needs, const char *name)
{
    for (size_t i = 0; i < needs->provider_count; i++) {
        if (text_same(needs->providers[i].name, name))
            return &needs->providers[i];
    }
    return NULL;
}

static struct provider_need *provider_named(struct needs *needs, const char *name)
{
    const struct provider_need *known = needs_find_provider(needs, name);
    if (known)
        return &needs->providers[known - needs->providers];
    if (!ARRAY_RESERVE(needs->providers, needs->provider_capacity, needs->provider_count + 1))
        return NULL;
    struct provider_need *provider = &needs->providers[needs->provider_count];
    *provider = (struct provider_need){.name = text_copy(name)};
    if (!provider->name)
        return NULL;
    needs->provider_count++;
    return provider;
}

static bool add_one_provider(struct needs *needs, char *spec, bool tapped, struct error *err)
{
    const char *name = take_part(&spec), *keywords_text = take_part(&spec), *level_text = take_part(&spec);
    name += *name == '*';
    if (!*name || strlen(name) > MAX_PROVIDER_NAME || strpbrk(name, "*?/=;\""))
        return error_set(err, CAUSE_USAGE, "write NAME[:KEYWORDS[:LEVEL[:ARGS]]], with a whole name or a GUID");

    struct guid guid;
    struct guid_text spelling;
    if (guid_parse(name, &guid)) {
        spelling = guid_text(&guid);
        name = spelling.text;
    }
    uint64_t keywords = UINT64_MAX;
    uint8_t level = LEVEL_VERBOSE;
    for (size_t i = 0; i < COUNT_OF(guarded_providers); i++) {
        const struct guarded_provider *guarded = &guarded_providers[i];
        if (text_same(name, guarded->name) || text_same(name, guarded->guid)) {
            name = guarded->name;
            keywords = guarded->keywords;
            level = *keywords_text ? level : guarded->level;
        }
    }
    if ((*keywords_text && !parse_keywords(keywords_text, &keywords, err)) ||
        (*level_text && !parse_level(level_text, &level, err)))
        return false;

    struct provider_need *provider = provider_named(needs, name);
    if (!provider)
        return error_no_memory(err);
    provider->keywords |= keywords;
    provider->has_no_keywords |= keywords == 0;
    provider->level = GREATER(provider->level, level);
    provider->tapped |= tapped;
    provider->tapped_keywords |= tapped ? keywords : 0;
    return provider_arguments_merge_typed(&provider->arguments, spec, err);
}

/* Commas divide providers, as for dotnet-trace. Within arguments one does so only before "NAME:". */
static size_t first_spec_size(const char *specs)
{
    size_t colons = 0, size = 0;
    for (bool is_quoted = false; specs[size]; size++) {
        const char *at = specs + size;
        is_quoted ^= *at == '"';
        colons += *at == ':';
        if (*at == ',' && !is_quoted && (colons < 3 || at[1 + strcspn(at + 1, ":=;,")] == ':'))
            break;
    }
    return size;
}

bool needs_add_provider(struct needs *needs, const char *spec, bool tapped, struct error *err)
{
    const char *rest = spec;
    do {
        size_t size = first_spec_size(rest);
        char *one = text_copy_part(rest, size);
        bool ok = one ? add_one_provider(needs, one, tapped, err) : error_no_memory(err);
        free(one);
        if (!ok)
            return error_wrap(err, "provider \"%.*s\"", (int)LESSER(size, 200), rest);
        rest += size + (rest[size] == ',');
    } while (*rest);
    return true;
}

static const char *kernel_name(const char *wanted, struct error *err)
{
    if (strpbrk(wanted, ":/"))
        return wanted;
    struct suggestion suggestion = {.wanted = wanted};
    for (size_t i = 0; i < COUNT_OF(kernel_groups); i++) {
        if (text_same(wanted, kernel_groups[i]))
            return kernel_groups[i];
        suggestion_offer(&suggestion, kernel_groups[i]);
    }
    error_set(err, CAUSE_USAGE, "\"%s\" is no group of kernel events", wanted);
    if (suggestion.best)
        error_advise(err, "did you mean %s?", suggestion.best);
    else
        error_advise(err, "use process, sched, disk, file, net, memory, or a whole name such as sched:sched_switch");
    return NULL;
}

bool needs_add_kernel(struct needs *needs, const char *group_or_name, bool tapped, struct error *err)
{
    const char *name = kernel_name(group_or_name, err);
    if (!name)
        return false;
    if (!string_list_add_once(&needs->kernel_events, name) ||
        (tapped && !string_list_add_once(&needs->kernel_tapped, name)))
        return error_no_memory(err);
    return true;
}

bool needs_add_metric(struct needs *needs, const char *name, int64_t every, struct error *err)
{
    for (size_t i = 0; i < needs->metric_count; i++) {
        if (text_same(needs->metrics[i].name, name)) {
            needs->metrics[i].every = LESSER(needs->metrics[i].every, every);
            return true;
        }
    }
    char *copy = text_copy(name);
    if (!copy || !ARRAY_RESERVE(needs->metrics, needs->metric_capacity, needs->metric_count + 1)) {
        free(copy);
        return error_no_memory(err);
    }
    needs->metrics[needs->metric_count++] = (struct metric_need){.name = copy, .every = every};
    return true;
}

bool needs_add_recording(struct needs *needs, const struct needs *other, struct error *err)
{
    for (const struct provider_need *each = other->providers; each < other->providers + other->provider_count; each++) {
        struct provider_need *provider = provider_named(needs, each->name);
        if (!provider)
            return error_no_memory(err);
        provider->keywords |= each->keywords;
        provider->has_no_keywords |= each->has_no_keywords;
        provider->level = GREATER(provider->level, each->level);
        provider->wants_stacks |= each->wants_stacks;
        if (each->arguments && !provider_arguments_merge(&provider->arguments, each->arguments, err))
            return false;
    }
    needs->sample_rate = GREATER(needs->sample_rate, other->sample_rate);
    return string_list_merge(&needs->kernel_events, &other->kernel_events) || error_no_memory(err);
}

bool needs_add_activity_ids(struct needs *needs, struct error *err)
{
    return needs_add_provider(needs, TASKS_PROVIDER ":0x80:4", false, err);
}

void needs_free(struct needs *needs)
{
    for (size_t i = 0; i < needs->provider_count; i++) {
        free(needs->providers[i].name);
        free(needs->providers[i].arguments);
    }
    for (size_t i = 0; i < needs->metric_count; i++)
        free(needs->metrics[i].name);
    free(needs->providers);
    free(needs->metrics);
    string_list_free(&needs->kernel_events);
    string_list_free(&needs->kernel_tapped);
    string_list_free(&needs->tails);
    string_list_free(&needs->event_logs);
    string_list_free(&needs->cautions);
    *needs = (struct needs){0};
}
