#include "report/system_trace.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include <inttypes.h>

#define MAX_CPUS 4096
#define IDLE 0
#define USUAL_PRIORITY 120

struct task {
    int64_t tid, priority;
};

/* What a CPU last switched to, and when. */
struct cpu {
    struct task task;
    int64_t since;
};

struct system_trace system_trace_begin(const struct walker *walker, const struct item_set *threads, int64_t base)
{
    return (struct system_trace){walker, threads, base, ITEM_SET_OF(struct cpu, MAX_CPUS)};
}

/* Perfetto splits a line at spaces and equals signs, and nothing can be escaped. */
static void append_name(const struct system_trace *trace, int64_t tid, struct buffer *out)
{
    const struct exported_thread *thread = item_set_find(trace->threads, (uint64_t)tid);
    const char *name = !thread ? "" : *thread->name ? thread->name : walker_process_name(trace->walker, thread->pid);
    for (name = tid == IDLE ? "swapper" : *name ? name : "<...>"; *name; name++)
        buffer_append_u8(out, (unsigned char)*name <= ' ' || strchr("\"\\=[#", *name) ? '_' : (uint8_t)*name);
}

static void begin_line(const struct system_trace *trace, int64_t tid, uint32_t cpu, int64_t time, struct buffer *out)
{
    const struct exported_thread *thread = item_set_find(trace->threads, (uint64_t)tid);
    append_name(trace, tid, out);
    buffer_printf(out, "-%" PRId64, tid);
    if (thread && thread->pid != EVENT_NO_ID)
        buffer_printf(out, " (%" PRIu32 ")", thread->pid);
    time = GREATER(time_between(trace->base, time), 0);
    buffer_printf(out, " [%03" PRIu32 "] .... %" PRId64 ".%09" PRId64 ": ", cpu, time / SECOND, time % SECOND);
}

static void append_switch(const struct system_trace *trace, uint32_t cpu, int64_t time, struct task from,
                          const char *state, struct task to, struct buffer *out)
{
    begin_line(trace, from.tid, cpu, time, out);
    buffer_append_text(out, "sched_switch: prev_comm=");
    append_name(trace, from.tid, out);
    buffer_printf(out, " prev_pid=%" PRId64 " prev_prio=%" PRId64 " prev_state=%s ==> next_comm=", from.tid,
                  from.priority, state);
    append_name(trace, to.tid, out);
    buffer_printf(out, " next_pid=%" PRId64 " next_prio=%" PRId64 "\\n", to.tid, to.priority);
}

static const char *state_left_in(const struct event *event)
{
    static const char *const linux_bits[] = {"S", "D", "T", "t", "X", "Z", "P", "I"};
    enum { WINDOWS_TERMINATED = 4, WINDOWS_WAITING = 5, WINDOWS_TRANSITION = 6 };
    int64_t state;
    if (event_integer(event, "OldThreadState", &state))
        return state == WINDOWS_TERMINATED   ? "X"
               : state == WINDOWS_WAITING    ? "S"
               : state == WINDOWS_TRANSITION ? "D"
                                             : "R";
    if (!event_integer(event, "prev_state", &state))
        return "S";
    for (size_t bit = 0; bit < COUNT_OF(linux_bits); bit++)
        if ((uint64_t)state >> bit & 1)
            return linux_bits[bit];
    return state ? "R+" : "R";
}

static bool read_task(const struct event *event, const char *tid, const char *priority, struct task *out)
{
    if (!event_integer(event, priority, &out->priority) || out->priority != (int16_t)out->priority)
        out->priority = USUAL_PRIORITY;
    return event_integer(event, tid, &out->tid) && out->tid >= 0 && out->tid < EVENT_NO_ID;
}

static void take_switch(struct system_trace *trace, const struct event *event, uint32_t number, struct buffer *out)
{
    static const struct task idle = {IDLE, USUAL_PRIORITY};
    struct task from, to;
    if (!(read_task(event, "prev_pid", "prev_prio", &from) && read_task(event, "next_pid", "next_prio", &to)) &&
        !(read_task(event, "OldThreadID", "OldThreadPriority", &from) &&
          read_task(event, "NewThreadID", "NewThreadPriority", &to)))
        return;
    struct cpu *cpu = item_set_find(&trace->cpus, number);
    /* Switches are missing: they were lost, or between other processes. Perfetto would have the last thread run for
     * ever, so the stretch is given to no thread. */
    if (cpu && cpu->task.tid != from.tid) {
        if (cpu->task.tid != IDLE)
            append_switch(trace, number, cpu->since, cpu->task, "S", idle, out);
        if (from.tid != IDLE)
            append_switch(trace, number, event->time, idle, "R", from, out);
    }
    if (!cpu && !(cpu = item_set_add(&trace->cpus, number)))
        return;
    append_switch(trace, number, event->time, from, state_left_in(event), to, out);
    *cpu = (struct cpu){to, event->time};
}

static void take_wake_up(const struct system_trace *trace, const struct event *event, uint32_t cpu, struct buffer *out)
{
    struct task woken;
    if (!read_task(event, "pid", "prio", &woken) && !read_task(event, "AwakenedThreadID", "prio", &woken))
        return;
    begin_line(trace, event->tid == EVENT_NO_ID ? IDLE : event->tid, cpu, event->time, out);
    buffer_append_text(out, "sched_waking: comm=");
    append_name(trace, woken.tid, out);
    buffer_printf(out, " pid=%" PRId64 " prio=%" PRId64 "\\n", woken.tid, woken.priority);
}

void system_trace_append(struct system_trace *trace, const struct event *event, const struct event_type *type,
                         struct buffer *out)
{
    uint32_t cpu = event->cpu == EVENT_NO_ID ? 0 : event->cpu;
    if (cpu >= MAX_CPUS)
        return;
    if (type->role == ROLE_SWITCH)
        take_switch(trace, event, cpu, out);
    else if (text_starts_with(type->name, "kernel/sched:sched_wak") ||
             strcmp(type->name, "kernel/Dispatcher/ReadyThread") == 0)
        take_wake_up(trace, event, cpu, out);
}

void system_trace_free(struct system_trace *trace)
{
    item_set_free(&trace->cpus);
}
