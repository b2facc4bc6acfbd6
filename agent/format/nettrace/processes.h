/* processes.h: the names of a nettrace file's processes. A zeroed set is empty; it is bounded. */
#pragma once
#include "base/id_map.h"
#include "event/event.h"

struct nettrace_process {
    uint32_t pid;
    char *name; /* Or NULL. */
    bool is_named_by_runtime;
};

struct nettrace_processes {
    struct id_map by_pid;
    struct nettrace_process *latest;
};

/* Takes an event of a type that names a process. These two return false when out of memory. */
bool nettrace_processes_learn(struct nettrace_processes *processes, const struct event *event);
bool nettrace_processes_name(struct nettrace_processes *processes, uint32_t pid, const char *name);
void nettrace_processes_free(struct nettrace_processes *processes);

/* NULL when nothing is known of it. */
static inline struct nettrace_process *nettrace_process_of(struct nettrace_processes *processes, uint32_t pid)
{
    if (!processes->latest || processes->latest->pid != pid)
        processes->latest = id_map_get(&processes->by_pid, pid);
    return processes->latest;
}
