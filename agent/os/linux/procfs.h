/* procfs.h: reading /proc, and what it says about threads and namespaces. Calls block briefly. */
#pragma once
#include "base/buffer.h"
#include <stddef.h>
#include <stdint.h>

#define COMM_CAPACITY 16
/* In place of a pid. No process has it, and getpid() is of no use where /proc is another namespace's. */
#define PROCFS_SELF (UINT32_MAX - 1)

struct procfs_path {
    char text[48];
};

struct procfs_path procfs_path(uint32_t pid, const char *entry);
/* The entry's first bytes, NUL-ended; 0 when it cannot be read. */
size_t procfs_read_head(uint32_t pid, const char *entry, char *text, size_t capacity);
/* Appends the file, or about its first `most` bytes. */
bool procfs_read_up_to(const char *path, size_t most, struct buffer *out, struct error *err);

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
/* How far a time namespace sets a process's clock ("monotonic" or "boottime") ahead of the kernel's, in nanoseconds. */
int64_t procfs_clock_shift(uint32_t pid, const char *clock);
