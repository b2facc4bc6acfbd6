/* The kernel session on Linux: its feed, and what check, doctor, sessions and cleanup know of it. */
#include "base/json.h"
#include "base/text.h"
#include "os/linux/procfs.h"
#include "session/tracefs/inspectors.h"
#include "session/tracefs/instance.h"
#include "session/tracefs/recording.h"
#include <unistd.h>

static const struct stored_feed stored = {&tracefs_feed, SESSION_KERNEL, "kernel.dat"};

static bool follows_targets(const struct session_plan *plan)
{
    enum kernel_scope scope = plan->settings->kernel.scope;
    return scope == SCOPE_TARGET || (scope == SCOPE_AUTO && plan->has_targets);
}

/* With no `root`, it checks what can be checked without one. */
static bool select_events(const struct session_plan *plan, const struct trace_folder *root, struct selection *out,
                          struct error *err)
{
    if (follows_targets(plan) && !plan->has_targets)
        return error_set(err, CAUSE_USAGE, "kernel.scope = target needs a target: give --target, --pid or a COMMAND");
    enum reach reach = !follows_targets(plan)                    ? REACH_MACHINE
                       : plan->settings->agent.targets.count > 0 ? REACH_NAMES
                                                                 : REACH_FAMILIES;
    struct string_list available = {0};
    bool ok = (!root || trace_folder_read_lines(root, "available_events", &available, err)) &&
              selection_add_needs(out, plan->needs, root ? &available : NULL, reach, err);
    string_list_free(&available);
    return ok;
}

static struct recording_plan plan_recording(const struct session_plan *plan)
{
    return (struct recording_plan){
        .feed = &stored,
        .suffix = "",
        .memory = plan->settings->kernel.memory,
        .ring_size = plan->settings->kernel.size,
        .follows_targets = follows_targets(plan),
        .kernel_stacks = plan->settings->kernel.stacks,
        .user_stacks = plan->settings->kernel.stacks,
        .select = select_events,
        .can_change = true,
    };
}

static bool open_feed(struct session_host *host, struct ring *ring, struct tracer **out, struct error *err)
{
    struct recording_plan plan = plan_recording(&host->plan);
    return recording_open(&plan, host, ring, out, err);
}

static bool write_logs(struct ring_view *view, struct feed_output *output, struct error *err)
{
    return stored_write_log(&stored, view, output, err);
}

const struct feed_type tracefs_feed = {
    .name = "tracefs", .kind = FEED_TRACEFS, .open = open_feed, .flush = recording_flush, .write_logs = write_logs};

static bool explain_selection(const struct session_plan *plan, const struct selection *selection,
                              struct string_list *notes)
{
    bool has_system_calls = false;
    for (size_t i = 0; i < selection->count; i++)
        has_system_calls |= glob_match("*syscalls:*", selection->events[i].name);
    return string_list_addf(notes, "The kernel session records %s%s.",
                            follows_targets(plan) ? "the targets and their descendants" : "the whole machine",
                            plan->settings->kernel.stacks ? ", with call stacks" : "") &&
           (!has_system_calls || string_list_add(notes, "System call events make every system call on the machine a "
                                                        "little slower, also in processes that are not recorded.")) &&
           string_list_merge(notes, &selection->notes);
}

static bool estimate(const struct session_plan *plan, struct session_cost *cost, struct error *err)
{
    if (plan->settings->kernel.enabled == CHOICE_NO)
        return true;
    struct trace_folder root = {0};
    struct selection selection = {0};
    bool can_list = trace_folder_open_root(&root, NULL) && trace_folder_can_read(&root, "available_events");
    bool ok = select_events(plan, can_list ? &root : NULL, &selection, err);
    cost->sessions += !can_list || selection_has_unfiltered(&selection) ? 2 : 1;
    cost->system_memory += instance_cpu_bytes(plan->settings->kernel.memory) * instance_online_cpus();
    if (ok && !(explain_selection(plan, &selection, &cost->notes) &&
                (can_list || string_list_add(&cost->notes, "Kernel event names were not checked, since tracefs "
                                                           "cannot be read with these rights."))))
        ok = error_no_memory(err);
    selection_free(&selection);
    trace_folder_close(&root);
    return ok;
}

static void diagnose_tracefs(const struct session_plan *plan, const struct trace_folder *root,
                             struct diagnosis *diagnosis)
{
    struct error err;
    struct selection selection = {0};
    if (faccessat(root->descriptor, "instances", W_OK, 0) != 0)
        diagnosis->report(diagnosis, "tracefs", "tracefs is there, but this user cannot make an instance in it",
                          "Run as root; in a container, mount /sys/kernel/tracing writable.");
    else if (!select_events(plan, root, &selection, &err))
        diagnosis->report(diagnosis, "tracefs", err.message,
                          err.cause == CAUSE_USAGE ? "Correct the [kernel] settings."
                                                   : "Boot without lockdown=confidentiality, which closes tracefs.");
    else
        diagnosis->report(diagnosis, "tracefs", "the kernel's events can be recorded", NULL);
    selection_free(&selection);
}

static void diagnose(const struct session_plan *plan, struct diagnosis *diagnosis)
{
    if (plan->settings->kernel.enabled == CHOICE_NO)
        return;
    struct error err;
    struct trace_folder root = {0};
    bool is_confined = procfs_in_pid_namespace(), is_required = plan->settings->kernel.enabled == CHOICE_YES;
    if (trace_folder_open_root(&root, &err))
        diagnose_tracefs(plan, &root, diagnosis);
    else if (!is_confined || is_required)
        diagnosis->report(diagnosis, "tracefs", err.message,
                          "Run as root on a kernel with tracefs, and in a container mount the host's "
                          "/sys/kernel/tracing. Or set kernel.enabled = no to record without it.");
    trace_folder_close(&root);
    if (is_confined)
        diagnosis->report(diagnosis, "pid namespace",
                          "this container has pids of its own, so its targets' kernel events cannot be recorded",
                          is_required ? "Run on the host, or share its pids (--pid=host; hostPID: true)." : NULL);
}

static json_t *describe_instance(const struct trace_folder *folder, const char *name, bool is_ours)
{
    uint64_t kilobytes, is_on, lost = 0;
    uint32_t cpus = 0;
    struct string_list events = {0};
    trace_folder_read_number(folder, "buffer_total_size_kb", &kilobytes);
    trace_folder_read_number(folder, "tracing_on", &is_on);
    trace_folder_read_lines(folder, "set_event", &events, NULL);
    instance_count_cpus(folder, &cpus, NULL);
    for (uint32_t cpu = 0; cpu < cpus; cpu++)
        lost += instance_count_lost(folder, cpu);
    json_t *object =
        json_pack("{s:o, s:s, s:b, s:I, s:I, s:I, s:b, s:I}", "name", json_repaired_string(name), "kind", "tracefs",
                  "ours", is_ours, "memory", (json_int_t)kilobytes * (json_int_t)KILOBYTE, "lost", (json_int_t)lost,
                  "buffers", (json_int_t)cpus, "running", is_on != 0, "events", (json_int_t)events.count);
    string_list_free(&events);
    return object;
}

static bool survey_instances(const struct session_plan *plan, const struct trace_folder *root, json_t *sessions)
{
    struct trace_folder instances = {0};
    struct string_list names = {0};
    bool ok = true;
    if (trace_folder_open(root, "instances", &instances, NULL))
        trace_folder_list(&instances, ".", &names, NULL);
    for (size_t i = 0; ok && i < names.count; i++) {
        struct trace_folder folder = {0};
        bool is_ours = text_starts_with(names.items[i], plan->name);
        if (trace_folder_open(&instances, names.items[i], &folder, NULL))
            ok = json_array_append_new(sessions, describe_instance(&folder, names.items[i], is_ours)) == 0;
        trace_folder_close(&folder);
    }
    string_list_free(&names);
    trace_folder_close(&instances);
    return ok;
}

/* The top-level buffer is always there, and counts as a session only while someone uses it. */
static bool survey(const struct session_plan *plan, json_t *sessions, struct error *err)
{
    struct trace_folder root = {0};
    struct error problem;
    if (!trace_folder_open_root(&root, &problem))
        return problem.cause == CAUSE_MISSING || error_set(err, problem.cause, "%s", problem.message);
    json_t *top = describe_instance(&root, "(top level)", false);
    bool ok = (json_count_of(top, "events") == 0 || json_array_append(sessions, top) == 0) &&
              survey_instances(plan, &root, sessions);
    json_decref(top);
    trace_folder_close(&root);
    return ok || error_no_memory(err);
}

static bool clean_up(const struct session_plan *plan, struct string_list *removed, struct error *err)
{
    struct recording_plan recording = plan_recording(plan);
    return recording_clean_up(&recording, plan, removed, err);
}

const struct inspector tracefs_inspector = {estimate, diagnose, survey, clean_up};
