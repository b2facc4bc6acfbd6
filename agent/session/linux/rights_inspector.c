#include "session/linux/rights_inspector.h"
#include "base/array.h"
#include "base/units.h"
#include "os/linux/cgroup.h"
#include "session/eventpipe/process_list.h"
#include "session/perf/perf_event.h"
#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct {
    unsigned number;
    const char *name, *loss;
} capabilities[] = {
    {CAP_SYS_PTRACE, "SYS_PTRACE", "other users' processes cannot be examined"},
    {CAP_DAC_OVERRIDE, "DAC_OVERRIDE", "other users' .NET processes cannot be attached"},
    {CAP_SYSLOG, "SYSLOG", "kernel frames may have no names"},
};

/* Root that sees the whole machine is meant to record others. Anyone else records its own user's processes. */
static void check_capabilities(struct diagnosis *diagnosis)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];
    if (geteuid() != 0 || container_confines_agent() || syscall(SYS_capget, &header, held) != 0)
        return;
    for (size_t i = 0; i < COUNT_OF(capabilities); i++) {
        if (held[CAP_TO_INDEX(capabilities[i].number)].effective & CAP_TO_MASK(capabilities[i].number))
            continue;
        char finding[128], fix[128];
        snprintf(finding, sizeof finding, "without CAP_%s, %s", capabilities[i].name, capabilities[i].loss);
        snprintf(fix, sizeof fix, "Add it: --cap-add %s, or securityContext.capabilities.add.", capabilities[i].name);
        diagnosis->report(diagnosis, "capability", finding, fix);
    }
}

static void check_samples(struct diagnosis *diagnosis)
{
    struct error err;
    struct perf_event_attr attributes = perf_sampling_attributes(SECOND, 0);
    if (!perf_fit_attributes(&attributes, &err))
        diagnosis->report(diagnosis, "CPU samples", err.message, "Do as it says. All else is recorded without them.");
    else if (attributes.exclude_kernel)
        diagnosis->report(diagnosis, "CPU samples", "without CAP_PERFMON, only this user's, and not in the kernel",
                          geteuid() == 0 && !container_confines_agent()
                              ? "Add it: --cap-add PERFMON, or securityContext.capabilities.add."
                              : NULL);
    else
        diagnosis->report(diagnosis, "CPU samples", "they can be taken", NULL);
}

/* False once it has reported a fault. */
static bool check_container(const struct dotnet_process *process, bool needs_name, struct diagnosis *diagnosis)
{
    struct cgroup group;
    struct error err;
    bool has_limits = cgroup_find(process->info.pid, "memory", &group, &err);
    if (!has_limits) {
        error_wrap(&err, "the limits of %s (pid %" PRIu32 ") are unknown", process->info.name, process->info.pid);
        diagnosis->report(diagnosis, "cgroups", err.message, "Mount the host's /sys/fs/cgroup, read-only.");
    }
    bool has_name = !needs_name || *process->container.name;
    if (!has_name) {
        error_set(&err, CAUSE_MISSING, "the container %s has no name that the agent can read",
                  container_text(&process->container).text);
        diagnosis->report(diagnosis, "container names", err.message,
                          "Mount the host's /var/log (Kubernetes), /var/lib/docker/containers or "
                          "/var/lib/containers/storage read-only. A target that gives an id needs none.");
    }
    return has_limits && has_name;
}

static void diagnose(const struct session_plan *plan, struct diagnosis *diagnosis)
{
    check_capabilities(diagnosis);
    if (plan->settings->kernel.enabled != CHOICE_NO || session_needs_samples(plan->needs))
        check_samples(diagnosis);
    bool needs_names = false;
    for (size_t i = 0; i < plan->settings->agent.targets.count; i++)
        needs_names |= container_is_target(plan->settings->agent.targets.items[i]);
    struct process_list list;
    process_list_take(&list, NULL); /* The check of .NET reports a failure. */
    for (size_t i = 0; i < list.count; i++)
        if (*list.processes[i].container.id && !check_container(&list.processes[i], needs_names, diagnosis))
            break;
    free(list.processes);
}

const struct inspector rights_inspector = {.diagnose = diagnose};
