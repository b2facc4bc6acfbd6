#include "session/session_set.h"
#include "base/log.h"
#include "base/text.h"
#include "os/clock.h"
#include "session/inspector.h"
#include <stdlib.h>

#define EACH_TRACER(set, tracer, operation)                                                                            \
    for (size_t index = 0; index < (set)->count; index++)                                                              \
        if (((tracer) = (set)->items[index].tracer)->ops->operation)

bool session_plan_check(const struct session_plan *plan, struct error *err)
{
    struct session_cost cost = {0};
    bool ok = true;
    for (const struct inspector *const *each = platform_inspectors; ok && *each; each++)
        ok = !(*each)->estimate || (*each)->estimate(plan, &cost, err);
    string_list_free(&cost.notes);
    return ok;
}

static bool go_on_without_kernel(struct session_set *set, struct error *err)
{
    set->kernel_is_out_of_reach =
        container_confines_agent() && (err->cause == CAUSE_DENIED || err->cause == CAUSE_MISSING);
    set->kernel_problem =
        set->kernel_is_out_of_reach
            ? text_copy("There is no kernel session in a container with pids of its own, so disk requests, scheduling "
                        "and OOM kills are not recorded. An agent on the node records them.")
            : text_format("There is no kernel session, so only the user session is recorded: %s. "
                          "Set kernel.enabled = no to accept that.",
                          err->message);
    if (!set->kernel_problem)
        return error_no_memory(err);
    log_warning("%s", set->kernel_problem);
    return true;
}

bool session_set_open(struct session_set *set, struct session_host *host, struct error *err)
{
    enum choice kernel = host->plan.settings->kernel.enabled;
    for (const struct session_type *const *each = platform_sessions; *each && set->count < MAX_SESSIONS; each++) {
        bool is_kernel = (*each)->sessions == SESSION_BIT(SESSION_KERNEL);
        struct tracer *tracer = NULL;
        if (is_kernel && kernel == CHOICE_NO)
            continue;
        if ((*each)->open(*each, host, &tracer, err)) {
            set->items[set->count++] = (struct open_session){*each, tracer};
            continue;
        }
        bool can_go_on = is_kernel && kernel == CHOICE_AUTO && err->cause != CAUSE_USAGE && err->cause != CAUSE_TOO_NEW;
        if (!can_go_on)
            return error_wrap(err, "starting the %s session", (*each)->name);
        if (!go_on_without_kernel(set, err))
            return false;
    }
    return true;
}

static void count_stopped(void *context)
{
    struct session_set *set = context;
    if (--set->stopping == 0)
        set->stopped(set->stopped_context);
}

void session_set_stop(struct session_set *set, tracer_done *done, void *context)
{
    size_t count = set->count;
    free(set->kernel_problem);
    set->kernel_problem = NULL;
    set->count = 0;
    set->stopping = count + 1;
    set->stopped = done;
    set->stopped_context = context;
    for (size_t i = 0; i < count; i++)
        set->items[i].tracer->ops->stop(set->items[i].tracer, count_stopped, set);
    count_stopped(set);
}

bool session_set_reconfigure(struct session_set *set, struct error *err)
{
    struct tracer *tracer;
    bool ok = true;
    EACH_TRACER (set, tracer, reconfigure)
        ok &= tracer->ops->reconfigure(tracer, err);
    return ok;
}

void session_set_watchers_changed(struct session_set *set)
{
    struct tracer *tracer;
    EACH_TRACER (set, tracer, watchers_changed)
        tracer->ops->watchers_changed(tracer);
}

void session_set_target_added(struct session_set *set, const struct process_info *process)
{
    struct tracer *tracer;
    EACH_TRACER (set, tracer, target_added)
        tracer->ops->target_added(tracer, process);
}

void session_set_target_removed(struct session_set *set, const struct process_info *process)
{
    struct tracer *tracer;
    EACH_TRACER (set, tracer, target_removed)
        tracer->ops->target_removed(tracer, process);
}

void session_set_record(struct session_set *set, const struct event *event)
{
    struct tracer *tracer;
    EACH_TRACER (set, tracer, record)
        tracer->ops->record(tracer, event);
}

struct progress session_set_progress(struct session_set *set, unsigned sessions)
{
    struct tracer *tracer;
    int64_t now = clock_now();
    struct progress progress = {.proven = now, .likely = now};
    EACH_TRACER (set, tracer, progress)
        if (set->items[index].type->sessions & sessions)
            tracer->ops->progress(tracer, sessions, &progress);
    return progress;
}

void session_set_barrier(struct session_set *set, unsigned sessions, int64_t time)
{
    struct tracer *tracer;
    EACH_TRACER (set, tracer, barrier)
        if (set->items[index].type->sessions & sessions)
            tracer->ops->barrier(tracer, sessions, time);
}

void session_set_sample_stacks(struct session_set *set, uint32_t pid)
{
    struct tracer *tracer;
    EACH_TRACER (set, tracer, sample_stacks)
        tracer->ops->sample_stacks(tracer, pid);
}

void session_set_walk_heap(struct session_set *set, struct heap_walk *walk)
{
    struct tracer *tracer;
    EACH_TRACER (set, tracer, walk_heap)
        tracer->ops->walk_heap(tracer, walk);
}

bool session_set_is_settled(struct session_set *set)
{
    struct tracer *tracer;
    EACH_TRACER (set, tracer, is_settled)
        if (!tracer->ops->is_settled(tracer))
            return false;
    return true;
}

bool session_set_add_paths(struct session_set *set, struct string_list *paths)
{
    struct tracer *tracer;
    EACH_TRACER (set, tracer, add_paths)
        if (!tracer->ops->add_paths(tracer, paths))
            return false;
    return true;
}

void session_set_status(struct session_set *set, struct session_status *out)
{
    struct tracer *tracer;
    *out = (struct session_status){.processes = json_array(), .details = json_object()};
    if (set->kernel_problem)
        string_list_add(set->kernel_is_out_of_reach ? &out->notes : &out->problems, set->kernel_problem);
    EACH_TRACER (set, tracer, status)
        tracer->ops->status(tracer, out);
}

void session_status_free(struct session_status *status)
{
    string_list_free(&status->problems);
    string_list_free(&status->notes);
    json_decref(status->processes);
    json_decref(status->details);
}
