#include "analysis/scheduling.h"

#define MAX_CPUS 4096

/* What a CPU last switched to. */
struct turn {
    int64_t since, tid;
    uint32_t pid;
};

struct scheduling scheduling_begin(const struct observer *observer)
{
    return (struct scheduling){.observer = observer, .cpus = ITEM_SET_OF(struct turn, MAX_CPUS)};
}

static void name_thread(struct scheduling *scheduling, const struct event *event, int64_t tid, const char *field)
{
    const struct observer *observer = scheduling->observer;
    const char *name = observer->thread_name && tid > 0 ? field_text(event, field, &scheduling->scratch) : "";
    if (*name)
        observer->thread_name(observer->context, (uint32_t)tid, name);
}

void scheduling_switch(struct scheduling *scheduling, const struct event *event)
{
    const struct observer *observer = scheduling->observer;
    int64_t from, to;
    if (!observer->slice || !((event_integer(event, "prev_pid", &from) && event_integer(event, "next_pid", &to)) ||
                              (event_integer(event, "OldThreadID", &from) && event_integer(event, "NewThreadID", &to))))
        return;
    name_thread(scheduling, event, from, "prev_comm");

    struct turn *turn = item_set_find(&scheduling->cpus, event->cpu);
    if (!turn && !(turn = item_set_add(&scheduling->cpus, event->cpu)))
        return;
    /* Linux tells the process of the thread that leaves, and Windows that of the one that comes. */
    uint32_t pid = event->tid == from ? event->pid : turn->pid;
    if (from != 0 && turn->tid == from)
        observer->slice(observer->context, &(struct slice){event->cpu, pid, (uint32_t)from, turn->since, event->time});
    *turn = (struct turn){event->time, to, event->tid == to ? event->pid : EVENT_NO_ID};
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
    text_scratch_free(&scheduling->scratch);
}
