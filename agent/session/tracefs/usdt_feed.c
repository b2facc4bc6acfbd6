/* USDT probes in the user session. Each place of a probe becomes a uprobe event. Those are global, so they live in a
 * group named after the agent's folder, where a later run finds what a dead one left. */
#include "base/log.h"
#include "base/text.h"
#include "session/tracefs/inspectors.h"
#include "session/tracefs/instance.h"
#include "session/tracefs/recording.h"
#include "session/tracefs/usdt_sites.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFINITIONS "uprobe_events"

static const struct stored_feed stored = {&usdt_feed, SESSION_USER, "user.dat"};

struct group_name {
    char text[sizeof(((struct session_plan *)NULL)->name)];
};

static struct group_name group_of(const struct session_plan *plan)
{
    struct group_name group;
    text_put(group.text, sizeof group.text, plan->name);
    for (char *dash; (dash = strchr(group.text, '-'));)
        *dash = '_';
    return group;
}

static bool write_definition(const struct trace_folder *root, const char *group, size_t number,
                             const struct usdt_site *site, struct error *err)
{
    int descriptor = open(site->path, O_PATH | O_CLOEXEC);
    if (descriptor < 0)
        return error_from_errno(err, errno, "opening %s", site->path);
    /* A definition is split at spaces and ends at a #, so such a path is given by its descriptor. */
    char by_descriptor[32];
    snprintf(by_descriptor, sizeof by_descriptor, "/proc/self/fd/%d", descriptor);
    bool is_plain = true;
    for (const char *at = site->path; *at; at++)
        is_plain &= *at > ' ' && *at < 0x7F && !strchr("#(%", *at);
    char *line =
        text_format("p:%s/probe%zu %s:%s", group, number, is_plain ? site->path : by_descriptor, site->placement);
    bool ok = line ? trace_folder_write(root, DEFINITIONS, line, err) : error_no_memory(err);
    free(line);
    close(descriptor);
    return ok;
}

static bool define_probe(const struct trace_folder *root, const char *group, size_t number,
                         const struct usdt_site *site, struct selection *out, struct error *err)
{
    if (!write_definition(root, group, number, site, err)) {
        error_wrap(err, "setting the probe %s", site->name);
        return error_advise(err, "the kernel needs CONFIG_UPROBE_EVENTS, and error_log in tracefs may say more");
    }
    char name[64];
    snprintf(name, sizeof name, "%s:probe%zu", group, number);
    struct chosen_event *event = selection_add(out, name);
    if (!event || !(event->shown_as = text_copy(site->name)))
        return error_no_memory(err);
    event->is_recorded = true;
    return true;
}

static bool define_probes(const struct session_plan *plan, const struct trace_folder *root, struct selection *out,
                          struct error *err)
{
    struct usdt_sites sites = {0};
    bool ok = usdt_sites_find(&plan->settings->user.probes, &sites, err) &&
              (string_list_merge(&out->notes, &sites.notes) || error_no_memory(err));
    for (size_t i = 0; ok && i < sites.count; i++)
        ok = define_probe(root, group_of(plan).text, i + 1, &sites.items[i], out, err);
    usdt_sites_free(&sites);
    return ok;
}

/* Definitions read back as "p:GROUP/EVENT PATH:OFFSET ...". */
static bool remove_probes(const struct session_plan *plan, const struct trace_folder *root, struct string_list *removed,
                          struct error *err)
{
    char prefix[64], command[128];
    snprintf(prefix, sizeof prefix, "p:%s/", group_of(plan).text);
    struct string_list lines = {0};
    bool ok = true;
    trace_folder_read_lines(root, DEFINITIONS, &lines, NULL); /* A kernel with no uprobes has none to remove. */
    for (size_t i = 0; ok && i < lines.count; i++) {
        if (!text_starts_with(lines.items[i], prefix))
            continue;
        const char *name = lines.items[i] + strlen("p:");
        snprintf(command, sizeof command, "-:%.*s", (int)strcspn(name, " "), name);
        ok = trace_folder_write(root, DEFINITIONS, command, err) &&
             (!removed || string_list_addf(removed, "USDT probe %s", command + strlen("-:")) || error_no_memory(err));
    }
    string_list_free(&lines);
    return ok;
}

static struct recording_plan plan_recording(const struct session_plan *plan)
{
    return (struct recording_plan){
        .feed = &stored,
        .suffix = "-usdt",
        .memory = plan->settings->user.memory,
        .ring_size = plan->settings->user.size,
        .follows_targets = plan->has_targets,
        .user_stacks = plan->settings->user.stacks == CHOICE_YES,
        .select = define_probes,
        .undo = remove_probes,
    };
}

static bool clean_up(const struct session_plan *plan, struct string_list *removed, struct error *err)
{
    struct recording_plan recording = plan_recording(plan);
    return recording_clean_up(&recording, plan, removed, err);
}

/* A feed that opens removes what a dead agent left of it. This does so for those that stay closed in this run. */
static void sweep_unused_feeds(const struct session_plan *plan)
{
    struct error err;
    if (plan->settings->kernel.enabled == CHOICE_NO && !tracefs_inspector.clean_up(plan, NULL, &err))
        log_warning("%s", err.message);
    if (plan->settings->user.probes.count == 0 && !clean_up(plan, NULL, &err))
        log_warning("%s", err.message);
}

static bool open_feed(struct session_host *host, struct ring *ring, struct tracer **out, struct error *err)
{
    struct recording_plan plan = plan_recording(&host->plan);
    *out = NULL;
    sweep_unused_feeds(&host->plan);
    if (host->plan.settings->user.probes.count == 0)
        return true;
    return recording_open(&plan, host, ring, out, err) || error_wrap(err, "recording USDT probes");
}

static bool write_logs(struct ring_view *view, struct feed_output *output, struct error *err)
{
    return stored_write_log(&stored, view, output, err);
}

const struct feed_type usdt_feed = {
    .name = "usdt", .kind = FEED_USDT, .open = open_feed, .flush = recording_flush, .write_logs = write_logs};

static bool estimate(const struct session_plan *plan, struct session_cost *cost, struct error *err)
{
    if (plan->settings->user.probes.count == 0)
        return true;
    struct usdt_sites sites = {0};
    bool ok = usdt_sites_find(&plan->settings->user.probes, &sites, err);
    if (ok && !(string_list_addf(&cost->notes,
                                 "USDT probes are set at %zu place(s). Every process that runs that code pays for "
                                 "each hit, also one that is not recorded.",
                                 sites.count) &&
                string_list_merge(&cost->notes, &sites.notes)))
        ok = error_no_memory(err);
    cost->sessions++;
    cost->system_memory += instance_cpu_bytes(plan->settings->user.memory) * instance_online_cpus();
    usdt_sites_free(&sites);
    return ok;
}

static void diagnose(const struct session_plan *plan, struct diagnosis *diagnosis)
{
    if (plan->settings->user.probes.count == 0)
        return;
    struct recording_plan recording = plan_recording(plan);
    struct usdt_sites sites = {0};
    struct trace_folder root = {0};
    struct error err;
    if (!usdt_sites_find(&plan->settings->user.probes, &sites, &err))
        diagnosis->report(diagnosis, "USDT probes", err.message, "Correct user.probe; `readelf -n FILE` lists them.");
    else if (!trace_folder_open_root(&root, &err) || !recording_check_pids(&recording, &err))
        diagnosis->report(diagnosis, "USDT probes", err.message, "Run as root on the host, or remove user.probe.");
    else if (faccessat(root.descriptor, DEFINITIONS, W_OK, 0) != 0)
        diagnosis->report(diagnosis, "USDT probes", "uprobe_events in tracefs cannot be written",
                          "Run as root on a kernel with CONFIG_UPROBE_EVENTS, or remove user.probe.");
    else
        diagnosis->report(diagnosis, "USDT probes", "every probe was found, and can be set", NULL);
    trace_folder_close(&root);
    usdt_sites_free(&sites);
}

/* The kernel's inspector lists every instance, this feed's too. */
const struct inspector usdt_inspector = {.estimate = estimate, .diagnose = diagnose, .clean_up = clean_up};
