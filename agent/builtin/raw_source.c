/* on("PROVIDER/EVENT"): events as their provider wrote them. */
#include "builtin/deriver.h"

#include "base/array.h"
#include "base/text.h"
#include "event/own.h"
#include "format/clr/layouts.h"
#include "os/platform.h"

#include <stdlib.h>

struct raw_name {
    char provider[256];
    char mask[64]; /* KEYWORDS[:LEVEL], if the name has them after its provider. */
    const char *event;
};

/* The runtime's events that its safe mask leaves out, or that need far less than it. The first match wins. */
static const struct {
    const char *event, *mask;
} runtime_masks[] = {
    {"GCAllocationTick*", "0x1:5"},     {"FinalizeObject*", "0x1:5"},
    {"PinObjectAtGCTime*", "0x1:5"},    {"GC*", "0x1:4"},
    {"Exception*", "0x8000:4"},         {"Contention*", "0x4000:4"},
    {"WaitHandle*", "0x40000000000:5"}, {"ThreadPool*queue*", "0x80010000:5"},
    {"ThreadPool*", "0x10000:4"},       {"Method*", "0x10:5"},
};

static struct raw_name split_name(const char *name)
{
    struct raw_name raw;
    text_put(raw.provider, sizeof raw.provider, name + (name[0] == '*' && name[1] != '/'));
    raw.provider[strcspn(raw.provider, "/")] = '\0';
    char *colon = raw.provider + strcspn(raw.provider, ":");
    text_put(raw.mask, sizeof raw.mask, colon + (*colon != '\0'));
    *colon = '\0';
    const char *slash = strchr(name, '/');
    raw.event = slash ? slash + 1 : "";

    struct guid guid;
    if (guid_parse(raw.provider, &guid) && clr_provider_name(&guid))
        text_put(raw.provider, sizeof raw.provider, clr_provider_name(&guid));
    return raw;
}

static bool is_hosts_own(const struct raw_name *raw)
{
    return text_same(raw->provider, OWN_PROVIDER) || text_same(raw->provider, EVENT_LOG_PROVIDER);
}

static bool describe_kernel(const char *event, struct source_info *out, struct error *err)
{
    if (!strpbrk(event, ":/*"))
        return error_set(err, CAUSE_USAGE, "\"%s\" is not a kernel event's whole name; write it as in %s", event,
                         "kernel/sched:sched_switch or kernel/Process/Start");
    out->sessions = SESSION_BIT(SESSION_KERNEL);
    out->is_active = !strchr(event, this_platform == PLATFORM_LINUX ? '/' : ':');
    return true;
}

bool raw_source_describe(const char *name, struct source_info *out, struct error *err)
{
    struct raw_name raw = split_name(name);
    if (!raw.provider[0] || !raw.event[0])
        return error_set(err, CAUSE_USAGE, "\"%s\" is not PROVIDER/EVENT; for all events write PROVIDER/*", name);
    if (strpbrk(raw.provider, "*?:,;=\""))
        return error_set(err, CAUSE_USAGE, "\"%s\" is not one provider's name; only the part after / may be a glob",
                         raw.provider);

    if (strpbrk(raw.mask, ",;=\"") || glob_match("*:*:*", raw.mask))
        return error_set(err, CAUSE_USAGE,
                         "\"%s\" is not PROVIDER:KEYWORDS:LEVEL/EVENT; give arguments with --provider", name);
    *out = (struct source_info){.is_active = true, .is_per_process = !is_hosts_own(&raw)};
    if (text_same(raw.provider, KERNEL_PROVIDER))
        return describe_kernel(raw.event, out, err);
    if (text_same(raw.provider, EVENT_LOG_PROVIDER)) {
        out->is_active = this_platform == PLATFORM_WINDOWS;
        out->noun = "Event Log entries";
        return !strpbrk(raw.event, "*?") ||
               error_set(err, CAUSE_USAGE, "\"%s\" must name one log, as in eventlog/Application", name);
    }
    out->sessions = is_hosts_own(&raw) ? 0 : SESSION_BIT(SESSION_USER);
    return true;
}

static bool add_kernel_needs(const char *event, struct needs *needs, struct error *err)
{
    if (strpbrk(event, ":/"))
        return needs_add_kernel(needs, event, true, err);
    /* Turning on all that a bare glob matches could swamp the machine, so it reads only what is recorded anyway. */
    return string_list_addf(&needs->cautions, "kernel/%s turns nothing on: it sees the events of kernel.events.",
                            event) ||
           error_no_memory(err);
}

static const char *mask_for(const struct raw_name *raw)
{
    if (raw->mask[0])
        return raw->mask;
    for (size_t i = 0; i < COUNT_OF(runtime_masks) && text_same(raw->provider, CLR_PROVIDER); i++) {
        if (glob_match(runtime_masks[i].event, raw->event))
            return runtime_masks[i].mask;
    }
    return "";
}

bool raw_source_add_needs(const char *name, struct needs *needs, struct error *err)
{
    struct raw_name raw = split_name(name);
    if (text_same(raw.provider, OWN_PROVIDER))
        return true;
    if (text_same(raw.provider, EVENT_LOG_PROVIDER))
        return string_list_add_once(&needs->event_logs, raw.event) || error_no_memory(err);
    if (text_same(raw.provider, KERNEL_PROVIDER))
        return add_kernel_needs(raw.event, needs, err);

    if (text_same(raw.provider, CLR_PROVIDER))
        needs->user_stacks |= glob_match("Exception*", raw.event) || glob_match("Contention*", raw.event);
    char *spec = text_format("%s:%s", raw.provider, mask_for(&raw));
    bool ok = spec ? needs_add_provider(needs, spec, true, err) : error_no_memory(err);
    free(spec);
    return ok;
}

enum source_interest raw_source_takes(const char *name, const struct schema *schema)
{
    struct raw_name raw = split_name(name);
    struct guid guid;
    bool is_providers = text_same(raw.provider, schema->provider) ||
                        (schema->has_guid && guid_parse(raw.provider, &guid) && guid_equal(&guid, &schema->guid));
    if (!is_providers || !glob_match(raw.event, schema->name))
        return INTEREST_NONE;
    return is_hosts_own(&raw) ? INTEREST_EVERYONE : INTEREST_TARGETS;
}
