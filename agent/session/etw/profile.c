#include "session/etw/profile.h"

#include "base/array.h"
#include "base/text.h"
#include "session/etw/kernel_flags.h"

#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

/* Without the first, an event that one session has no room for is withheld from everyone else's too. */
#define ALWAYS (EVENT_TRACE_INDEPENDENT_SESSION_MODE | EVENT_TRACE_PERSIST_ON_HYBRID_SHUTDOWN)
#define LEAST_BUFFERS_PER_WRITER 2 /* ETW's own rule. */
#define USUAL_BUFFERS_PER_WRITER 8
#define LEAST_DEFAULT_MEMORY (16 * MEGABYTE)
#define MOST_DEFAULT_MEMORY (64 * MEGABYTE)
#define QUIET_HISTORY_SECONDS 1800
#define LONGEST_FLUSH_SECONDS 60
#define LEAST_RUNDOWN_MEGABYTES 64
#define MOST_RUNDOWN_MEMORY (256 * MEGABYTE)
/* A target's name may be that of an assembly or an application pool, which these run. */
#define HOST_EXECUTABLES "dotnet.exe;w3wp.exe"

static const char *const role_names[ROLE_COUNT] = {"kernel", "user", "tap", "rundown", "methods", "heap"};

struct logger_name profile_logger_name(const struct session_plan *plan, enum logger_role role)
{
    struct logger_name name;
    snprintf(name.text, sizeof name.text, "%s-%s", plan->name, role_names[role]);
    return name;
}

uint32_t processor_count(void)
{
    return GREATER(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
}

uint64_t logger_ring_bytes(const struct logger_spec *spec)
{
    return spec->mode & EVENT_TRACE_BUFFERING_MODE ? logger_worst_memory(spec) : spec->file_megabytes * MEGABYTE;
}

static ULONG writer_count(const struct logger_spec *spec)
{
    return spec->mode & EVENT_TRACE_NO_PER_PROCESSOR_BUFFERING ? 1 : processor_count();
}

static ULONG whole_units(uint64_t bytes, uint64_t unit)
{
    return (ULONG)LESSER(GREATER(bytes / unit, 1), INT32_MAX);
}

/* A `memory` of 0 is sized for the machine. */
static struct logger_spec pooled_logger(ULONG mode, uint64_t buffer_size, uint64_t memory)
{
    struct logger_spec spec = {.mode = mode | ALWAYS, .buffer_kilobytes = whole_units(buffer_size, KILOBYTE)};
    ULONG writers = writer_count(&spec), least = LEAST_BUFFERS_PER_WRITER * writers;
    if (memory == 0)
        memory = LESSER(GREATER(USUAL_BUFFERS_PER_WRITER * writers * buffer_size, LEAST_DEFAULT_MEMORY),
                        MOST_DEFAULT_MEMORY);
    spec.max_buffers = GREATER(whole_units(memory, buffer_size), least);
    /* The kernel writes many of its events where it cannot allocate a buffer, so it starts with more. */
    spec.min_buffers = LESSER(mode & EVENT_TRACE_SYSTEM_LOGGER_MODE ? 2 * least : least, spec.max_buffers);
    return spec;
}

/* A timed flush writes each CPU's buffer at full size, however little it holds. */
static ULONG flush_period(const struct logger_spec *spec, int64_t wanted)
{
    uint64_t per_flush = writer_count(spec) * logger_buffer_bytes(spec);
    uint64_t thrifty = LESSER(QUIET_HISTORY_SECONDS * per_flush / logger_ring_bytes(spec), LONGEST_FLUSH_SECONDS);
    return GREATER(whole_units((uint64_t)wanted, SECOND), (ULONG)thrifty);
}

static struct logger_spec as_memory_ring(struct logger_spec spec, uint64_t size)
{
    spec.mode |= EVENT_TRACE_BUFFERING_MODE;
    spec.min_buffers = spec.max_buffers = GREATER(whole_units(size, logger_buffer_bytes(&spec)), spec.min_buffers);
    return spec;
}

static struct logger_spec as_ring(struct logger_spec spec, uint64_t size, const struct settings *settings)
{
    if (settings->agent.mode == RING_MODE_MEMORY)
        return as_memory_ring(spec, size);
    spec.mode |= EVENT_TRACE_FILE_MODE_CIRCULAR | EVENT_TRACE_FILE_MODE_PREALLOCATE;
    spec.file_megabytes = whole_units(size, MEGABYTE);
    spec.flush_seconds = flush_period(&spec, settings->agent.sync);
    return spec;
}

static bool is_all_user_mode(const struct etw_profile *profile)
{
    for (size_t i = 0; i < profile->provider_count; i++)
        if (!profile->providers[i].identity.is_user_mode)
            return false;
    return true;
}

static struct logger_spec rundown_logger(ULONG mode, uint64_t size)
{
    /* A rundown is one burst, faster than a disk, so the buffers may grow to hold all of it. */
    size = GREATER(size, LEAST_RUNDOWN_MEGABYTES * MEGABYTE);
    struct logger_spec spec =
        pooled_logger(mode | EVENT_TRACE_FILE_MODE_SEQUENTIAL, 64 * KILOBYTE, LESSER(size, MOST_RUNDOWN_MEMORY));
    spec.file_megabytes = whole_units(size, MEGABYTE);
    return spec;
}

static void size_loggers(struct etw_profile *profile, const struct settings *settings)
{
    bool is_paged =
        settings->user.paged == CHOICE_AUTO ? is_all_user_mode(profile) : settings->user.paged == CHOICE_YES;
    ULONG user_mode = (is_paged ? EVENT_TRACE_USE_PAGED_MEMORY : 0) |
                      (settings->user.per_cpu ? 0 : EVENT_TRACE_NO_PER_PROCESSOR_BUFFERING);
    ULONG tap_mode = EVENT_TRACE_REAL_TIME_MODE | (profile->kernel != CHOICE_NO ? EVENT_TRACE_SYSTEM_LOGGER_MODE : 0);
    struct logger_spec *loggers = profile->loggers;
    loggers[ROLE_KERNEL] =
        as_ring(pooled_logger(EVENT_TRACE_SYSTEM_LOGGER_MODE, settings->kernel.buffer_size, settings->kernel.memory),
                settings->kernel.size, settings);
    loggers[ROLE_USER] = as_ring(pooled_logger(user_mode, settings->user.buffer_size, settings->user.memory),
                                 settings->user.size, settings);
    loggers[ROLE_TAP] = pooled_logger(tap_mode, settings->user.buffer_size, settings->user.memory);
    loggers[ROLE_TAP].flush_seconds = 1;
    loggers[ROLE_KERNEL_RUNDOWN] = rundown_logger(EVENT_TRACE_SYSTEM_LOGGER_MODE, 0);
    loggers[ROLE_METHOD_RUNDOWN] = rundown_logger(EVENT_TRACE_USE_PAGED_MEMORY, 2 * settings->user.size);
    loggers[ROLE_HEAP] = as_memory_ring(pooled_logger(0, settings->kernel.buffer_size, 0), settings->kernel.size);
}

static bool set_kernel_flags(struct etw_profile *profile, const struct session_plan *plan, struct error *err)
{
    const struct needs *needs = plan->needs;
    /* An address means nothing without the image that holds it. */
    ULONG recorded = KERNEL_FLAGS_FOR_NAMES | EVENT_TRACE_FLAG_IMAGE_LOAD, tapped = 0;
    if (!kernel_flags_add(&needs->kernel_events, &recorded, err) ||
        !kernel_flags_add(&needs->kernel_tapped, &tapped, err))
        return false;
    profile->records_heap = profile->kernel != CHOICE_NO && string_list_has(&needs->kernel_events, KERNEL_GROUP_HEAP);
    if (profile->records_heap && !plan->has_targets)
        return error_set(err, CAUSE_USAGE, "kernel.events = heap needs a target: give --target, --pid or a COMMAND");
    profile->taps_kernel = tapped != 0;
    tapped |= plan->watchers[SESSION_KERNEL] ? recorded : 0;
    if (profile->kernel != CHOICE_NO && needs->causes & RECORD_BIT(RECORD_SAMPLES)) {
        /* Samples that were asked for by name come at the machine's own rate. */
        profile->sample_rate = recorded & EVENT_TRACE_FLAG_PROFILE ? 0 : needs->sample_rate;
        recorded |= profile->stack_flags = EVENT_TRACE_FLAG_PROFILE;
    }
    if (profile->kernel != CHOICE_NO && plan->settings->kernel.stacks)
        profile->stack_flags = recorded;
    profile->has_stacks |= profile->stack_flags || profile->records_heap;
    profile->loggers[ROLE_KERNEL].flags = recorded;
    profile->loggers[ROLE_TAP].flags = profile->kernel != CHOICE_NO ? tapped | KERNEL_FLAGS_FOR_NAMES : 0;
    profile->loggers[ROLE_KERNEL_RUNDOWN].flags = KERNEL_FLAGS_FOR_NAMES | EVENT_TRACE_FLAG_IMAGE_LOAD;
    return true;
}

/* "key=value;key=value", where a quoted part may hold either separator. */
static void append_arguments(struct buffer *out, const char *text)
{
    bool is_quoted = false, in_value = false;
    for (const char *at = text;; at++) {
        if (*at == '"') {
            is_quoted = !is_quoted;
        } else if (*at == '\0' || (*at == ';' && !is_quoted)) {
            buffer_append(out, "\0", in_value ? 1 : 2);
            in_value = false;
            if (*at == '\0' || at[1] == '\0')
                return;
        } else if (*at == '=' && !is_quoted && !in_value) {
            buffer_append_u8(out, 0);
            in_value = true;
        } else {
            buffer_append(out, at, 1);
        }
    }
}

static bool add_arguments(struct etw_provider *provider, const char *text, struct error *err)
{
    struct buffer encoded = {0};
    append_arguments(&encoded, text);
    bool fits = !encoded.failed && encoded.size <= sizeof provider->arguments - provider->arguments_size;
    if (fits) {
        memcpy(provider->arguments + provider->arguments_size, encoded.data, encoded.size);
        provider->arguments_size = (uint16_t)(provider->arguments_size + encoded.size);
    }
    buffer_free(&encoded);
    return fits || error_set(err, CAUSE_USAGE, "the arguments of %s are longer than %d bytes; shorten them",
                             provider->name, PROVIDER_MAX_ARGUMENTS);
}

const struct etw_provider *profile_find_provider(const struct etw_profile *profile, const struct guid *guid)
{
    for (size_t i = 0; i < profile->provider_count; i++)
        if (guid_equal(&profile->providers[i].identity.guid, guid))
            return &profile->providers[i];
    return NULL;
}

static enum provider_stacks stacks_for(const struct session_plan *plan, const struct provider_need *need,
                                       bool is_runtime)
{
    enum choice setting = plan->settings->user.stacks;
    if (setting != CHOICE_AUTO)
        return setting == CHOICE_YES ? STACKS_ALL : STACKS_NONE;
    return is_runtime && (need->wants_stacks || plan->needs->user_stacks) ? STACKS_OF_CAUSES : STACKS_NONE;
}

static bool add_provider(struct etw_profile *profile, const struct session_plan *plan, const struct provider_need *need,
                         const struct provider_directory *directory, struct error *err)
{
    struct provider_identity identity;
    if (!provider_identify(directory, need->name, &identity, err))
        return false;
    if (identity.is_classic && need->tapped)
        return error_set(err, CAUSE_USAGE,
                         "a rule cannot read %s: it is a classic provider, which writes to one session only, and the "
                         "recording needs that one; record it with --provider, and fire on another event",
                         need->name);
    /* A provider may be named twice: by name and by GUID. */
    const struct etw_provider *known = profile_find_provider(profile, &identity.guid);
    size_t index = known ? (size_t)(known - profile->providers) : profile->provider_count;
    if (index == PROFILE_MAX_PROVIDERS)
        return error_set(err, CAUSE_USAGE, "more than %d providers are named; remove some", PROFILE_MAX_PROVIDERS);
    struct etw_provider *provider = &profile->providers[index];
    struct guid unused;
    if (!known || guid_parse(provider->name, &unused))
        text_put(provider->name, sizeof provider->name, need->name);
    profile->provider_count += !known;
    provider->identity = identity;
    /* To ETW no keywords means all, which for the runtime would include forced collections. */
    bool is_runtime = guid_equal(&identity.guid, &clr_provider_guid);
    bool wants_all = !is_runtime && (need->has_no_keywords || (known && !known->keywords));
    provider->keywords = wants_all ? 0 : provider->keywords | need->keywords;
    provider->tapped_keywords |= need->tapped_keywords;
    provider->is_scoped = identity.is_user_mode || (!identity.is_registered && !identity.is_classic);
    provider->stacks = GREATER(provider->stacks, stacks_for(plan, need, is_runtime));
    profile->has_stacks |= provider->stacks != STACKS_NONE;
    provider->level = GREATER(provider->level, need->level);
    provider->is_tapped |= need->tapped;
    return !need->arguments || !need->arguments[0] || add_arguments(provider, need->arguments, err);
}

/* ETW compares whole names of executables. A glob, a pid or a COMMAND's descendants could be any. */
static void list_executables(struct etw_profile *profile, const struct session_plan *plan)
{
    const struct string_list *names = &plan->settings->agent.targets;
    struct buffer list = {0};
    bool are_whole = profile->is_scoped && names->count && !plan->has_family;
    for (size_t i = 0; i < names->count; i++) {
        are_whole &= !strpbrk(names->items[i], "*?;");
        buffer_printf(&list, "%s.exe;", names->items[i]);
    }
    buffer_append_text(&list, HOST_EXECUTABLES);
    if (!are_whole || list.failed ||
        !MultiByteToWideChar(CP_UTF8, 0, buffer_text(&list), -1, profile->executables,
                             COUNT_OF(profile->executables) - 1))
        profile->executables[0] = L'\0';
    buffer_free(&list);
}

static bool fill(struct etw_profile *profile, const struct session_plan *plan,
                 const struct provider_directory *directory, struct error *err)
{
    const struct settings *settings = plan->settings;
    profile->kernel = settings->kernel.enabled;
    profile->is_scoped = plan->has_targets && settings->kernel.scope != SCOPE_MACHINE;
    list_executables(profile, plan);
    profile->caches_manifests = settings->user.manifest_cache;
    profile->min_free = settings->snapshots.min_free;
    profile->timeout = settings->snapshots.timeout;
    for (size_t i = 0; i < plan->needs->provider_count; i++)
        if (!add_provider(profile, plan, &plan->needs->providers[i], directory, err))
            return false;
    for (size_t i = 0; plan->watchers[SESSION_USER] && i < profile->provider_count; i++) {
        profile->providers[i].is_tapped = !profile->providers[i].identity.is_classic;
        profile->providers[i].tapped_keywords = 0;
    }
    size_loggers(profile, settings);
    for (enum logger_role role = 0; role < ROLE_COUNT; role++)
        text_put(profile->loggers[role].name, LOGGER_NAME_CAPACITY, profile_logger_name(plan, role).text);
    return set_kernel_flags(profile, plan, err);
}

struct etw_profile *profile_make(const struct session_plan *plan, const struct provider_directory *directory,
                                 struct error *err)
{
    struct etw_profile *profile = calloc(1, sizeof *profile);
    if (profile ? fill(profile, plan, directory, err) : error_no_memory(err))
        return profile;
    free(profile);
    return NULL;
}

void profile_add_notes(const struct etw_profile *profile, const struct session_plan *plan, struct string_list *notes)
{
    if (profile->is_scoped)
        string_list_addf(notes, "ETW records %s of other processes too. pack, report and export leave those out.",
                         profile->executables[0] ? "the kernel events" : "the events");
    if (plan->needs->causes & RECORD_BIT(RECORD_SAMPLES) && profile->kernel == CHOICE_NO)
        string_list_add(notes, "With kernel.enabled = no there are no CPU samples.");
    if (plan->settings->user.probes.count)
        string_list_add(notes, "user.probe is for Linux and has no effect here.");
    if (profile->kernel == CHOICE_NO)
        string_list_add(
            notes, "With kernel.enabled = no, a process that lives for under a second may have no name in a snapshot.");
    for (size_t i = 0; i < profile->provider_count; i++)
        if (profile->providers[i].identity.is_classic)
            string_list_addf(notes, "%s is a classic provider: recording it takes it from any other session.",
                             profile->providers[i].name);
}
