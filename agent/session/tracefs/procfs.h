/* procfs.h: what /proc says about threads, and about the namespaces that the agent runs in. Calls block briefly. */
#pragma once
#include "base/error.h"
#include <stddef.h>
#include <stdint.h>

#define COMM_CAPACITY 16

struct thread_status {
    uint32_t pid, parent;
    char comm[COMM_CAPACITY];
};

/* A zeroed list is empty; the caller frees `pids`. */
struct pid_list {
    uint32_t *pids;
    size_t count, capacity;
};

bool pid_list_add(struct pid_list *list, uint32_t pid); /* False when out of memory. */

typedef void procfs_visitor(void *context, uint32_t id);

bool procfs_read_thread(uint32_t tid, struct thread_status *out); /* False when it is gone. */
void procfs_each_thread(uint32_t pid, procfs_visitor *visit, void *context);

/* The kernel's records and filters use the machine's pids, which an agent in a pid namespace cannot know. */
bool procfs_in_pid_namespace(void);
/* How far a time namespace sets the agent's monotonic clock ahead of the kernel's, in nanoseconds. */
int64_t procfs_clock_shift(void);
