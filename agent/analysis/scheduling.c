#include "analysis/scheduling.h"
#include "base/units.h"

#define MAX_CPUS 4096
#define MAX_THREADS 100000
#define SHORTEST_STALL MILLISECOND

enum { LINUX_STATES = 0xFF, LINUX_RUNNABLE = 0, LINUX_UNINTERRUPTIBLE = 2, WINDOWS_READY = 1 };

/* What a CPU last switched to. */
struct cpu_turn {
    int64_t since, tid;
    uint32_t pid;
};

struct scheduling scheduling_begin(const struct observer *observer, const struct requests *requests)
{
    return (struct scheduling){.observer = observer,
                               .requests = requests,
                               .cpus = ITEM_SET_OF(struct cpu_turn, MAX_CPUS),
                               .stalls = ITEM_SET_OF(struct stall, MAX_THREADS)};
}

static void name_thread(struct scheduling *scheduling, const struct event *event, int64_t tid, const char *field)
{
    const struct observer *observer = scheduling->observer;
    const char *name = observer->thread_name && tid > 0 ? field_text(event, field, &scheduling->scratch) : "";
    if (*name)
        observer->thread_name(observer->context, (uint32_t)tid, name);
}

static void begin_stall(struct scheduling *scheduling, const struct event *event, uint32_t pid, uint32_t tid,
                        uint32_t successor)
{
    int64_t state;
    bool is_linux = event_integer(event, "prev_state", &state);
    bool is_for_disk = is_linux && (state & LINUX_STATES) == LINUX_UNINTERRUPTIBLE;
    bool is_stalled = is_linux ? is_for_disk || (state & LINUX_STATES) == LINUX_RUNNABLE
                               : event_integer(event, "OldThreadState", &state) && state == WINDOWS_READY;
    struct stall *stall = item_set_find(&scheduling->stalls, scheduling->host << 32 | tid);
    if (!stall && is_stalled)
        stall = item_set_add(&scheduling->stalls, scheduling->host << 32 | tid);
    if (stall)
        *stall =
            (struct stall){pid, is_stalled ? tid : 0, event->time, .is_for_disk = is_for_disk, .successor = successor};
    if (!stall || !is_stalled)
        return;
    stall->request = requests_of_thread(scheduling->requests, pid, tid);
    text_extend(stall->successor_name, sizeof stall->successor_name,
                field_text(event, "next_comm", &scheduling->scratch));
}

static void end_stall(struct scheduling *scheduling, int64_t time, uint32_t tid)
{
    struct stall *stall = item_set_find(&scheduling->stalls, scheduling->host << 32 | tid);
    if (!stall || stall->tid == 0)
        return;
    stall->end = time;
    if (time_between(stall->start, time) >= SHORTEST_STALL)
        scheduling->observer->stall(scheduling->observer->context, stall);
    stall->tid = 0;
}

void scheduling_switch(struct scheduling *scheduling, const struct event *event, size_t host)
{
    scheduling->host = host;
    const struct observer *observer = scheduling->observer;
    int64_t from, to;
    if ((!observer->slice && !observer->stall) ||
        !((event_integer(event, "prev_pid", &from) && event_integer(event, "next_pid", &to)) ||
          (event_integer(event, "OldThreadID", &from) && event_integer(event, "NewThreadID", &to))))
        return;
    name_thread(scheduling, event, from, "prev_comm");

    struct cpu_turn *turn = item_set_find(&scheduling->cpus, event->cpu);
    if (!turn && !(turn = item_set_add(&scheduling->cpus, event->cpu)))
        return;
    /* Linux tells the process of the thread that leaves, and Windows that of the one that comes. */
    uint32_t pid = event->tid == from ? event->pid : turn->pid;
    if (observer->stall) {
        begin_stall(scheduling, event, pid, (uint32_t)from, (uint32_t)to);
        end_stall(scheduling, event->time, (uint32_t)to);
    }
    if (observer->slice && from != 0 && turn->tid == from)
        observer->slice(observer->context, &(struct slice){event->cpu, pid, (uint32_t)from, turn->since, event->time});
    *turn = (struct cpu_turn){event->time, to, event->tid == to ? event->pid : EVENT_NO_ID};
}

void scheduling_name_thread(struct scheduling *scheduling, const struct event *event)
{
    int64_t tid;
    if (event_integer(event, "ThreadID", &tid))
        name_thread(scheduling, event, tid, "ThreadName");
    else if (event_integer(event, "pid", &tid))
        name_thread(scheduling, event, tid, "newcomm");
}

void scheduling_free(struct scheduling *scheduling)
{
    item_set_free(&scheduling->cpus);
    item_set_free(&scheduling->stalls);
    text_scratch_free(&scheduling->scratch);
}
