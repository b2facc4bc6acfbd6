#include "session/tracefs/selection.h"
#include "base/array.h"
#include "base/text.h"
#include "session/tracefs/event_filter.h"
#include <stdlib.h>

#define BOOKKEEPING "task:task_newtask", "task:task_rename", "sched:sched_process_exec", "sched:sched_process_exit"
#define BOTH_ENDS(call) "syscalls:sys_enter_" call, "syscalls:sys_exit_" call
/* The only event with an exit code. Enabling it slows every system call on the machine, so only a rule brings it. */
#define EXIT_CODE_EVENT "syscalls:sys_enter_exit_group"
#define MAX_GROUP_SIZE 24

/* Members are globs, and those that a kernel lacks are left out. A group with none belongs to Windows. */
static const struct group {
    const char *name;
    const char *members[MAX_GROUP_SIZE + 1];
} groups[] = {
    {"process",
     {BOOKKEEPING, "sched:sched_process_fork", "signal:signal_generate", "signal:signal_deliver", "oom:mark_victim"}},
    {"sched", {"sched:sched_switch", "sched:sched_waking", "sched:sched_wakeup_new", "sched:sched_migrate_task"}},
    /* They are turned on one by one: completions first, or a request made in between would look hung. */
    {"disk", {"block:block_rq_complete", "block:block_rq_requeue", "block:block_rq_issue", "block:block_rq_insert"}},
    {"file",
     {BOTH_ENDS("open"), BOTH_ENDS("openat*"), BOTH_ENDS("close"), BOTH_ENDS("read"), BOTH_ENDS("write"),
      BOTH_ENDS("pread64"), BOTH_ENDS("pwrite64"), BOTH_ENDS("f*sync"), BOTH_ENDS("unlink*"), BOTH_ENDS("rename*")}},
    {"net",
     {"sock:inet_sock_set_state", "sock:sock_send_length", "sock:sock_recv_length", "tcp:tcp_retransmit_skb",
      "tcp:tcp_send_reset", "tcp:tcp_receive_reset", "udp:udp_fail_queue_rcv_skb", "net:net_dev_xmit",
      "net:netif_receive_skb"}},
    {"memory",
     {"exceptions:page_fault_user", "vmscan:mm_vmscan_direct_reclaim_*", "vmscan:mm_vmscan_memcg_reclaim_*",
      "vmscan:mm_vmscan_kswapd_*", "compaction:mm_compaction_begin", "compaction:mm_compaction_end",
      "oom:mark_victim"}},
    {"registry", {NULL}},
    {"heap", {NULL}},
};

const struct chosen_event *selection_find(const struct selection *selection, const char *name)
{
    for (size_t i = 0; i < selection->count; i++)
        if (strcmp(selection->events[i].name, name) == 0)
            return &selection->events[i];
    return NULL;
}

struct chosen_event *selection_add(struct selection *selection, const char *name)
{
    const struct chosen_event *known = selection_find(selection, name);
    if (known)
        return &selection->events[known - selection->events];
    if (!ARRAY_RESERVE(selection->events, selection->capacity, selection->count + 1))
        return NULL;
    struct chosen_event *event = &selection->events[selection->count];
    if (!(event->name = text_copy(name)))
        return NULL;
    selection->count++;
    return event;
}

bool selection_add_bookkeeping(struct selection *selection, struct error *err)
{
    static const char *const names[] = {BOOKKEEPING};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!selection_add(selection, names[i]))
            return error_no_memory(err);
    return true;
}

bool selection_has_unfiltered(const struct selection *selection)
{
    for (size_t i = 0; i < selection->count; i++)
        if (selection->events[i].is_unfiltered)
            return true;
    return false;
}

void selection_free(struct selection *selection)
{
    for (size_t i = 0; i < selection->count; i++) {
        free(selection->events[i].name);
        free(selection->events[i].shown_as);
    }
    free(selection->events);
    string_list_free(&selection->notes);
    *selection = (struct selection){0};
}

struct resolver {
    struct selection *selection;
    const struct string_list *available;
    bool hears_strangers; /* Signals and OOM kills are wanted whoever causes them. */
    bool is_unfiltered;   /* So is whatever is added now. */
    size_t matches;
    struct error *err;
};

static bool add_matches(struct resolver *resolver, const char *glob, bool is_named_by_user)
{
    for (size_t i = 0; resolver->available && i < resolver->available->count; i++) {
        const char *name = resolver->available->items[i];
        if (!glob_match(glob, name))
            continue;
        struct chosen_event *event = selection_add(resolver->selection, name);
        if (!event)
            return error_no_memory(resolver->err);
        event->is_recorded = true;
        event->is_unfiltered |=
            resolver->is_unfiltered || event_name_has_role(name, ROLE_REQUEST) ||
            event_name_has_role(name, ROLE_COMPLETION) ||
            (event_name_has_role(name, ROLE_STRIKE) && (resolver->hears_strangers || is_named_by_user));
        resolver->matches++;
    }
    return true;
}

static bool add_group(struct resolver *resolver, const struct group *group)
{
    for (const char *const *member = group->members; *member; member++)
        if (!add_matches(resolver, *member, false))
            return false;
    if (resolver->matches > 0 || (group->members[0] && !resolver->available))
        return true;
    return string_list_addf(&resolver->selection->notes, "The kernel group %s records nothing here: %s.", group->name,
                            group->members[0] ? "this kernel has none of its events" : "only Windows has it") ||
           error_no_memory(resolver->err);
}

static bool refuse(const struct resolver *resolver, const char *wanted)
{
    struct suggestion suggestion = {.wanted = wanted};
    for (size_t i = 0; i < resolver->available->count; i++)
        suggestion_offer(&suggestion, resolver->available->items[i]);
    error_set(resolver->err, CAUSE_USAGE, "this kernel has no event \"%s\"", wanted);
    if (suggestion.best)
        return error_advise(resolver->err, "did you mean %s?", suggestion.best);
    return error_advise(resolver->err, "available_events in tracefs lists those that it has");
}

static bool add_need(struct resolver *resolver, const char *wanted)
{
    resolver->matches = 0;
    if (text_same(wanted, "samples")) /* They come from perf_event_open. */
        return true;
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (text_same(groups[i].name, wanted))
            return add_group(resolver, &groups[i]);
    if (strchr(wanted, '/'))
        return string_list_addf(&resolver->selection->notes,
                                "The kernel event %s is Windows', and is not recorded here.", wanted) ||
               error_no_memory(resolver->err);
    if (!add_matches(resolver, wanted, true))
        return false;
    return resolver->matches > 0 || !resolver->available || refuse(resolver, wanted);
}

bool selection_add_needs(struct selection *selection, const struct needs *needs, const struct string_list *available,
                         enum reach reach, struct error *err)
{
    struct resolver resolver = {selection, available, needs->process_events || reach == REACH_MACHINE, false, 0, err};
    for (size_t i = 0; i < needs->kernel_events.count; i++)
        if (!add_need(&resolver, needs->kernel_events.items[i]))
            return false;
    /* A program that crashes as it starts is gone before the pid filter could take it in. */
    resolver.is_unfiltered = reach == REACH_NAMES;
    return (!needs->process_events || add_need(&resolver, "process")) &&
           (!needs->exit_codes || add_matches(&resolver, EXIT_CODE_EVENT, false));
}
