#include "session/tracefs/thread_table.h"
#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "format/tracedat/thread_log.h"
#include <stdlib.h>
#include <unistd.h>

#define MAX_THREADS 262144
#define NEVER UINT64_MAX
/* How long /proc's word is trusted for a thread whose end we would not see. */
#define TRUST_TIME ((uint64_t)(2 * SECOND))
/* In an overload, asking /proc after every gap would deepen it. */
#define DOUBT_PAUSE ((uint64_t)(200 * MILLISECOND))
/* A thread still has events after the one for its exit. */
#define AFTERLIFE ((uint64_t)(3 * SECOND))

static struct thread *entry_for(struct thread_table *table, uint32_t tid)
{
    struct thread *thread = id_map_get(&table->threads, tid);
    if (thread)
        return thread;
    thread = table->threads.count < MAX_THREADS ? malloc(sizeof *thread) : NULL;
    if (!thread || !id_map_put(&table->threads, tid, thread)) {
        free(thread);
        thread = &table->stand_in;
    }
    *thread = (struct thread){.tid = tid, .pid = tid};
    return thread;
}

const struct thread *thread_table_peek(const struct thread_table *table, uint32_t tid)
{
    return id_map_get(&table->threads, tid);
}

bool thread_table_is_helper(const struct thread_table *table, uint32_t pid, uint32_t parent)
{
    uint32_t agent = (uint32_t)getpid();
    return pid == agent || (parent == agent && pid != table->command_pid);
}

static void learn_process(const struct thread_table *table, struct thread *thread)
{
    const struct thread *leader = thread->pid == thread->tid ? NULL : thread_table_peek(table, thread->pid);
    struct process_info info;
    if (leader && leader->process[0] && !leader->ended_at) {
        memcpy(thread->process, leader->process, sizeof thread->process);
        thread->is_followed = leader->is_followed;
        thread->is_family = leader->is_family;
    } else if (process_describe(thread->pid, &info) && !(info.name_is_a_guess && thread->process[0])) {
        memcpy(thread->process, info.name, sizeof thread->process);
        thread->is_kernel = info.is_kernel;
    }
}

/* False when the thread is gone, and then what was known of it stands. */
static bool ask_procfs(const struct thread_table *table, struct thread *thread, uint64_t time)
{
    if (thread->tid == 0) {
        *thread = (struct thread){.check_at = NEVER, .is_kernel = true, .process = IDLE_NAME};
        return true;
    }
    struct thread_status status;
    thread->check_at = time + TRUST_TIME;
    if (!table->can_use_procfs || !procfs_read_thread(thread->tid, &status))
        return false;
    thread->pid = status.pid;
    thread->is_own = thread_table_is_helper(table, status.pid, status.parent);
    thread->noted_in = 0;
    memcpy(thread->comm, status.comm, sizeof thread->comm);
    learn_process(table, thread);
    if (!thread->is_own && (table->sees_every_thread || thread->is_followed))
        thread->check_at = NEVER;
    return true;
}

struct thread *thread_table_find_slowly(struct thread_table *table, uint32_t tid, uint64_t time)
{
    struct thread *thread = entry_for(table, tid);
    if (time >= thread->check_at)
        ask_procfs(table, thread, time);
    return table->recent = thread;
}

struct learning {
    struct thread_table *table;
    uint64_t time;
    bool is_family;
};

static void learn_thread(void *context, uint32_t tid)
{
    const struct learning *learning = context;
    thread_table_find(learning->table, tid, learning->time);
}

static void learn_threads_of(void *context, uint32_t pid)
{
    procfs_each_thread(pid, learn_thread, context);
}

void thread_table_learn_all(struct thread_table *table, uint64_t time)
{
    if (table->can_use_procfs)
        process_each(learn_threads_of, &(struct learning){table, time, false}, NULL);
}

static void follow_thread(void *context, uint32_t tid)
{
    const struct learning *learning = context;
    struct thread *thread = entry_for(learning->table, tid);
    if (thread->check_at != NEVER && ask_procfs(learning->table, thread, learning->time)) {
        thread->check_at = NEVER;
        thread->ended_at = 0;
    }
    thread->is_followed = true;
    thread->is_family |= learning->is_family;
}

void thread_table_follow(struct thread_table *table, uint32_t pid, bool is_family, uint64_t time)
{
    struct thread *leader = id_map_get(&table->threads, pid);
    if (leader && leader->ended_at && !table->sees_every_thread) /* The id has been reused, unseen. */
        *leader = (struct thread){.tid = pid, .pid = pid};
    if (table->can_use_procfs)
        procfs_each_thread(pid, follow_thread, &(struct learning){table, time, is_family});
}

void thread_table_spawned(struct thread_table *table, const struct thread *creator, uint32_t tid, bool shares_process)
{
    struct thread child = *creator;
    child.tid = tid;
    child.pid = shares_process ? creator->pid : tid;
    child.check_at = NEVER;
    child.ended_at = child.noted_in = 0;
    /* The child may have been made a target before this event was read. */
    struct thread *entry = entry_for(table, tid);
    if (!entry->ended_at) {
        child.is_followed |= entry->is_followed;
        child.is_family |= entry->is_family;
    }
    *entry = child;
}

void thread_table_renamed(struct thread *thread, const char *comm)
{
    text_put(thread->comm, sizeof thread->comm, comm);
    if (thread->is_kernel)
        text_put(thread->process, sizeof thread->process, comm);
    thread->noted_in = 0;
}

/* /proc has the better name, but only while the process still runs that program. Its comm, which exec has just set,
 * tells whether it does. */
static bool still_runs(const struct thread *thread, struct process_info *info)
{
    struct thread_status status;
    return process_describe(thread->tid, info) && !info->name_is_a_guess && procfs_read_thread(thread->tid, &status) &&
           strcmp(status.comm, thread->comm) == 0;
}

void thread_table_executed(const struct thread_table *table, struct thread *thread, const char *program)
{
    struct process_info info;
    if (table->can_use_procfs && still_runs(thread, &info))
        memcpy(thread->process, info.name, sizeof thread->process);
    else
        process_name_from_command(program, "", 0, thread->process);
    /* Whichever thread called exec now has the leader's id, and the leader's exit was not the process's. */
    thread->pid = thread->tid;
    thread->is_kernel = false;
    thread->ended_at = thread->noted_in = 0;
}

void thread_table_doubt(struct thread_table *table, uint64_t time)
{
    if (time <= table->doubted_from)
        return;
    table->doubted_from = GREATER(time, table->doubted_from + DOUBT_PAUSE);
    struct thread *thread;
    for (size_t position = 0; (thread = id_map_next(&table->threads, &position, NULL));)
        thread->check_at = LESSER(thread->check_at, table->doubted_from);
}

static bool drop_if_gone(void *value, void *context)
{
    struct thread *thread = value;
    bool is_gone = thread->ended_at && *(const uint64_t *)context > thread->ended_at + AFTERLIFE;
    if (is_gone)
        free(thread);
    return is_gone;
}

/* Whether a thread whose exit we may have missed is worth keeping. */
static bool confirm(const struct thread_table *table, struct thread *thread, uint64_t time)
{
    if (!table->can_use_procfs)
        return thread->process[0] && table->threads.count < MAX_THREADS / 2;
    return (table->sees_every_thread || thread->is_followed) && ask_procfs(table, thread, time);
}

void thread_table_sweep(struct thread_table *table, uint64_t time)
{
    id_map_sweep(&table->threads, drop_if_gone, &time);
    table->recent = NULL;
    struct thread *thread;
    for (size_t position = 0; (thread = id_map_next(&table->threads, &position, NULL));)
        if (!thread->ended_at && time >= thread->check_at && !confirm(table, thread, time))
            thread->ended_at = time;
}

void thread_table_free(struct thread_table *table)
{
    id_map_free(&table->threads, free);
    table->recent = NULL;
}
