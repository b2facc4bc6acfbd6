/* thread_table.h: who each thread id is at this point of the live stream. It follows the kernel's own events, in time
 * order, so it is right for threads that are gone by the time their records are read; /proc fills in the rest.
 * Times are the kernel's. Use from one thread. */
#pragma once
#include "base/id_map.h"
#include "os/linux/procfs.h"
#include "os/process.h"

struct thread {
    uint32_t tid, pid;
    uint64_t check_at; /* When to ask /proc again; never, for a thread whose events all come to us. */
    uint64_t ended_at; /* 0 while it lives. */
    uint64_t noted_in; /* The packer's mark. It is cleared whenever the thread's identity changes. */
    bool is_own;       /* The agent's, or one of its helpers'. */
    bool is_kernel;
    bool is_followed; /* A target's, or descended from one. */
    bool is_family;   /* The same, and a target whatever its name: under COMMAND or --pid. */
    char comm[COMM_CAPACITY];
    char process[PROCESS_NAME_CAPACITY]; /* "" when unknown. */
};

/* The caller zeroes it, and sets the first three members. */
struct thread_table {
    bool can_use_procfs, sees_every_thread;
    uint32_t command_pid; /* A child of the agent that is not its helper, or 0. */
    struct id_map threads;
    struct thread *recent;
    uint64_t doubted_from;
    struct thread stand_in; /* For when the table is full. */
};

struct thread *thread_table_find_slowly(struct thread_table *table, uint32_t tid, uint64_t time);

/* Never NULL. The thread lasts until the next sweep. */
static inline struct thread *thread_table_find(struct thread_table *table, uint32_t tid, uint64_t time)
{
    struct thread *recent = table->recent;
    return recent && recent->tid == tid && time < recent->check_at ? recent
                                                                   : thread_table_find_slowly(table, tid, time);
}

/* Only what is already known; NULL otherwise. */
const struct thread *thread_table_peek(const struct thread_table *table, uint32_t tid);
bool thread_table_is_helper(const struct thread_table *table, uint32_t pid, uint32_t parent);

/* Learns every thread of the machine, so that one that is about to end still has a name. */
void thread_table_learn_all(struct thread_table *table, uint64_t time);
/* Learns a target's threads, and marks them. */
void thread_table_follow(struct thread_table *table, uint32_t pid, bool is_family, uint64_t time);

void thread_table_spawned(struct thread_table *table, const struct thread *creator, uint32_t tid, bool shares_process);
void thread_table_renamed(struct thread *thread, const char *comm);
void thread_table_executed(const struct thread_table *table, struct thread *thread, const char *program);
/* After a loss of events: whatever is known may be out of date from `time` on. */
void thread_table_doubt(struct thread_table *table, uint64_t time);

/* Forgets the threads that are gone. */
void thread_table_sweep(struct thread_table *table, uint64_t time);
void thread_table_free(struct thread_table *table);
