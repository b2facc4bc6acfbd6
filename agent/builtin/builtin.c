/* Finds a source by its name. */
#include "builtin/deriver.h"

#include "base/array.h"
#include "base/text.h"
#include "builtin/causes.h"
#include "os/platform.h"

#include <stdlib.h>

#define MAX_NAME 4096

static const struct builtin *const families[] = {
    request_builtins, http_client_builtins, query_builtins,  log_builtins,     exception_builtins, dotnet_builtins,
    disk_builtins,    process_builtins,     metric_builtins, counter_builtins, message_builtins};
static const char *const calls[SOURCE_KIND_COUNT] = {"on", "span", "metric", "tail"};

const char *const *builtin_names(enum source_kind kind)
{
    static const char *const names[SOURCE_KIND_COUNT][16] = {
        [SOURCE_ON] = {"process.start", "process.exit", "process.crash", "dotnet.exception", "dotnet.log",
                       "dotnet.starvation", "dotnet.allocation", "dotnet.heap", "mark", "agent.loss"},
        [SOURCE_SPAN] = {"http.request", "http.client", "http.client.queue", "db.query", "dotnet.gc.pause",
                         "dotnet.wait", "dotnet.contention", "disk.io"},
        [SOURCE_METRIC] = {"process.cpu", "process.memory", "process.threads", "process.handles", "host.cpu",
                           "host.memory", "host.disk_free", "process.busiest_thread", "process.throttled",
                           "host.cpu_pressure", "host.memory_pressure", "host.io_pressure"},
    };
    return names[kind];
}

static bool is_named(const struct builtin *builtin, const char *name)
{
    if (!text_ends_with(builtin->name, "/"))
        return text_same(builtin->name, name);
    size_t size = strlen(builtin->name);
    return strlen(name) > size && glob_match_part(builtin->name, name, size);
}

const struct builtin *builtin_find(const struct source_spec *spec)
{
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (const struct builtin *builtin = families[i]; builtin->name; builtin++) {
            if (builtin->kind == spec->kind && (spec->kind == SOURCE_TAIL || is_named(builtin, spec->name)))
                return builtin;
        }
    }
    return NULL;
}

static bool is_from(const struct input *input, const char *name, const struct schema *schema)
{
    if (input->provider)
        return text_same(input->provider, schema->provider);
    char provider[256];
    text_put(provider, sizeof provider, strchr(name, '/') + 1);
    provider[strcspn(provider, "/")] = '\0';
    return text_same(provider, schema->provider);
}

const struct input *builtin_input(const struct builtin *builtin, const char *name, const struct schema *schema)
{
    for (const struct input *input = builtin->inputs; input->event; input++) {
        bool is_it = *input->event == '#' ? strtol(input->event + 1, NULL, 10) == schema->id
                                          : text_same(input->event, schema->name);
        if (is_it && is_from(input, name, schema))
            return input;
    }
    return NULL;
}

static bool refuse_unknown(const struct source_spec *spec, struct error *err)
{
    static const char *const forms[SOURCE_KIND_COUNT] = {
        [SOURCE_ON] = "PROVIDER/EVENT or eventlog/LOG",
        [SOURCE_SPAN] = "span{ start = \"PROVIDER/EVENT\", stop = \"PROVIDER/EVENT\" }",
        [SOURCE_METRIC] = "counter/PROVIDER/NAME or perf/PATH",
    };
    error_set(err, CAUSE_USAGE, "%s(\"%s\") names no source", calls[spec->kind], spec->name);
    struct suggestion suggestion = {.wanted = spec->name};
    enum source_kind best_kind = spec->kind;
    for (enum source_kind kind = SOURCE_ON; kind < SOURCE_KIND_COUNT; kind++) {
        const char *before = suggestion.best;
        for (const char *const *name = builtin_names(kind); *name; name++)
            suggestion_offer(&suggestion, *name);
        best_kind = suggestion.best == before ? best_kind : kind;
    }
    if (suggestion.best)
        return error_advise(err, "did you mean %s(\"%s\")?", calls[best_kind], suggestion.best);

    struct buffer names = {0};
    for (const char *const *name = builtin_names(spec->kind); *name; name++)
        buffer_printf(&names, "%s, ", *name);
    error_advise(err, "use %s%s", buffer_text(&names), forms[spec->kind]);
    buffer_free(&names);
    return false;
}

bool source_describe(const struct source_spec *spec, struct source_info *out, struct error *err)
{
    if (strlen(spec->name) > MAX_NAME)
        return error_set(err, CAUSE_USAGE, "a source's name is longer than %d bytes", MAX_NAME);
    const struct builtin *builtin = builtin_find(spec);
    if (!builtin && spec->kind == SOURCE_ON && strchr(spec->name, '/'))
        return raw_source_describe(spec->name, out, err);
    if (!builtin)
        return refuse_unknown(spec, err);
    *out = builtin->info;
    out->is_derived = builtin->inputs[0].handle != NULL;
    out->is_active = !builtin->is_windows_only || this_platform == PLATFORM_WINDOWS;
    if (this_platform == PLATFORM_WINDOWS && builtin->windows_stop_fields)
        out->stop_fields = builtin->windows_stop_fields;
    /* Only the kernel has every exit's status there, so the agent's own later word must not overtake it. */
    if (this_platform == PLATFORM_WINDOWS && builtin->add_needs && text_starts_with(builtin->name, "process.") &&
        builtin->kind == SOURCE_ON)
        out->sessions |= SESSION_BIT(SESSION_KERNEL);
    return !builtin->check || builtin->check(spec, err);
}

struct provider_need *provider_need_named(const struct needs *needs, const char *name)
{
    for (size_t i = 0; i < needs->provider_count; i++) {
        if (text_same(needs->providers[i].name, name))
            return &needs->providers[i];
    }
    return NULL;
}

bool source_add_needs(const struct source_spec *spec, struct needs *needs, struct error *err)
{
    struct source_info info = {0};
    if (!source_describe(spec, &info, err))
        return false;
    if (!info.is_active)
        return true;
    const struct builtin *builtin = builtin_find(spec);
    if (!builtin)
        return raw_source_add_needs(spec->name, needs, err);
    needs->explaining |= causes_explaining(builtin->name);
    return !builtin->add_needs || builtin->add_needs(spec, needs, err);
}

enum source_interest source_takes(const struct source_spec *spec, const struct schema *schema)
{
    const struct builtin *builtin = builtin_find(spec);
    if (!builtin)
        return spec->kind == SOURCE_ON ? raw_source_takes(spec->name, schema) : INTEREST_NONE;
    const struct input *input = builtin_input(builtin, spec->name, schema);
    return input ? input->interest : INTEREST_NONE;
}
