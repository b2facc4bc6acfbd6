/* cgroup.h: the limits that a process's control groups set, in versions 1 and 2. Calls block briefly. */
#pragma once
#include "base/error.h"
#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* A process's group for one controller. Zeroed, it sets no limit. */
struct cgroup {
    char folder[PATH_MAX];
    size_t top_size; /* How much of the folder is the mount point. The groups in between limit it too. */
    bool is_version_1;
    bool is_hidden; /* The process is out of sight, so it may have any limit. */
};

/* `controller` is "cpu" or "memory". A group outside the agent's cgroup namespace is looked for in the mounts of the
 * machine's first process, and then of the process itself. Fails, with *out zeroed, when none of them shows it. */
bool cgroup_find(uint32_t pid, const char *controller, struct cgroup *out, struct error *err);

/* One place to look: the texts of /proc/PID/cgroup and of a mountinfo, and the root that its paths start at. */
struct cgroup_view {
    const char *membership, *mounts, *root;
};
bool cgroup_find_in(struct cgroup_view view, uint32_t pid, const char *controller, struct cgroup *out);

struct cpu_allowance {
    double cpus;       /* The least quota; INFINITY when there is none. */
    int64_t throttled; /* The length of all periods so far in which a quota ran out. */
};
struct cpu_allowance cgroup_cpu(const struct cgroup *group);

struct memory_allowance {
    uint64_t limit;    /* The least limit; UINT64_MAX when there is none. */
    uint64_t headroom; /* The least that any of the groups has left, once it gives its idle file cache back. */
};
struct memory_allowance cgroup_memory(const struct cgroup *group);
